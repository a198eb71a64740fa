/* The pump's requests to tc: the rates and bursts of a port's token buckets. */
#include <errno.h>
#include <sys/socket.h>

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "pump_state.h"

#define OPEN_BYTES_PER_SECOND 4000000000u
#define OPEN_BURST (1u << 24)
#define NS_IN_A_TICK 64

struct request_head {
  struct nlmsghdr header;
  struct tcmsg where;
  struct rtattr kind_tag;
  char kind[4];
  struct rtattr options_tag;
};

/* `head` starts a request of `size` bytes, whose options follow it. */
static void request(struct pump *pump, uint32_t port, struct request_head *head, uint32_t size) {
  head->header.nlmsg_len = size;
  head->header.nlmsg_flags = NLM_F_REQUEST;
  head->where.tcm_ifindex = FIRST_IFINDEX + port;
  head->kind_tag = (struct rtattr){RTA_LENGTH(sizeof head->kind), TCA_KIND};
  head->options_tag = (struct rtattr){RTA_LENGTH(size - sizeof *head), TCA_OPTIONS};
  struct {
    struct nlmsghdr header;
    struct nlmsgerr body;
  } refusal;
  int socket = pump->io[port].netlink_socket;
  if (send(socket, head, size, 0) < 0)
    fail(&pump->core, errno);
  else if (recv(socket, &refusal, sizeof refusal, MSG_DONTWAIT) > 0)
    fail(&pump->core, -refusal.body.error);
}

/* Every change fills a TBF to its burst. At 1 B/s, that is then all that it lets through.
 * It drops frames that are larger than its burst. */
static void fill_tbf(struct pump *pump, uint32_t port, uint32_t handle, uint32_t parent,
                     uint32_t bytes) {
  struct {
    struct request_head head;
    struct rtattr parameters_tag;
    struct tc_tbf_qopt parameters;
    struct rtattr burst_tag;
    uint32_t burst;
  } tbf = {
      .head = {.header.nlmsg_type = RTM_NEWQDISC,
               .where = {.tcm_handle = handle, .tcm_parent = parent},
               .kind = "tbf"},
      .parameters_tag = {RTA_LENGTH(sizeof tbf.parameters), TCA_TBF_PARMS},
      .parameters = {.rate = {.linklayer = TC_LINKLAYER_ETHERNET,
                              .rate = bytes == UNLIMITED ? OPEN_BYTES_PER_SECOND : 1},
                     .limit = TBF_LIMIT},
      .burst_tag = {RTA_LENGTH(sizeof tbf.burst), TCA_TBF_BURST},
      .burst = bytes == UNLIMITED ? OPEN_BURST : bytes,
  };
  request(pump, port, &tbf.head, sizeof tbf);
}

void tc_fill_queue(struct pump *pump, uint32_t port, uint32_t queue, uint32_t bytes) {
  fill_tbf(pump, port, TC_H_MIN(HTB_LEAF + queue) << 16, HTB_LEAF + queue, bytes);
}

void tc_fill_shaper(struct pump *pump, uint32_t port, uint32_t bytes) {
  fill_tbf(pump, port, SHAPER, TC_H_ROOT, bytes);
}

/* Hold HTB's top class to the port's rate at the lab's dilation, or set it free. */
void tc_shape(struct pump *pump, uint32_t port, int shaped) {
  const struct port_io *io = &pump->io[port];
  struct tc_ratespec rate = {.linklayer = TC_LINKLAYER_ETHERNET,
                             .overhead = WIRE_OVERHEAD,
                             .rate = shaped ? io->wall_bytes_per_second : OPEN_BYTES_PER_SECOND};
  uint32_t ticks = (shaped ? io->burst : OPEN_BURST) * 1000000000ull / rate.rate / NS_IN_A_TICK;
  struct {
    struct request_head head;
    struct rtattr parameters_tag;
    struct tc_htb_opt parameters;
  } htb = {
      .head = {.header.nlmsg_type = RTM_NEWTCLASS,
               .where = {.tcm_handle = HTB_ROOT + 1, .tcm_parent = HTB_ROOT},
               .kind = "htb"},
      .parameters_tag = {RTA_LENGTH(sizeof htb.parameters), TCA_HTB_PARMS},
      .parameters = {.rate = rate, .ceil = rate, .buffer = ticks, .cbuffer = ticks},
  };
  request(pump, port, &htb.head, sizeof htb);
}

/* A qdisc that was changed sleeps on until something is sent through it. */
void tc_kick(struct pump *pump, uint32_t port, int64_t at) {
  struct {
    struct ethernet eth;
    uint8_t padding[KICK_BYTES - sizeof(struct ethernet)];
  } frame = {.eth.type = NET16(ETHERTYPE_KICK)};
  transmit(pump, port, pump->io[port].packet_socket, FIRST_IFINDEX + port, &frame, sizeof frame, at);
}
