/* The pump's requests to tc: a port's token buckets, and the classes of its scheduler. */
#include <errno.h>
#include <sys/socket.h>
#include <time.h>

#include <linux/if_packet.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "pump_state.h"

#define OPEN_BYTES_PER_SECOND 1000000000000ull
#define OPEN_BURST (1u << 24)
#define FRAME_COST 65535 /* the largest `mpu`, which no frame reaches */
#define LONGEST_BUFFER_SECONDS 4 /* a TBF holds it as 32 bits of nanoseconds */
#define NS_IN_A_TICK 64
#define LOWEST_PRIORITY 7
#define MARKER_NAP_WALL_NS 30000
#define MARKER_NAPS 300000

struct rate64 {
  struct rtattr tag;
  uint64_t bytes_per_second;
} __attribute__((packed));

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

static uint32_t ticks(uint64_t bytes, uint64_t bytes_per_second) {
  return bytes * 1000000000ull / bytes_per_second / NS_IN_A_TICK;
}

/* Let this many frames through, or none, or any number.
 *
 * Every change fills a TBF, and tokens still come with wall time. But at 1 B/s, and with every frame
 * at the same high cost, one more takes 18 hours. A TBF drops what is larger than its burst, which it
 * judges without `mpu`. So one that is to pass nothing has room for any frame, but not for its cost. */
static void fill_tbf(struct pump *pump, uint32_t port, uint32_t handle, uint32_t parent,
                     uint32_t frames) {
  int is_open = frames == UNLIMITED;
  uint32_t room = pump->lab->fabric.largest_frame + 2 * VLAN_BYTES;
  uint64_t rate = is_open ? OPEN_BYTES_PER_SECOND : frames ? 1 : room / LONGEST_BUFFER_SECONDS + 1;
  struct {
    struct request_head head;
    struct rtattr parameters_tag;
    struct tc_tbf_qopt parameters;
    struct rate64 rate;
    struct {
      struct rtattr tag;
      uint32_t bytes;
    } burst; /* overrides `buffer` */
  } tbf = {
      .head = {.header.nlmsg_type = RTM_NEWQDISC,
               .where = {.tcm_handle = handle, .tcm_parent = parent},
               .kind = "tbf"},
      .parameters_tag = {RTA_LENGTH(sizeof tbf.parameters), TCA_TBF_PARMS},
      .parameters = {.rate = {.linklayer = TC_LINKLAYER_ETHERNET, .mpu = is_open ? 0 : FRAME_COST, .rate = 1},
                     .buffer = frames ? 0 : ticks(room, rate),
                     .limit = TBF_LIMIT},
      .rate = {{sizeof tbf.rate, TCA_TBF_RATE64}, rate},
      .burst = {{sizeof tbf.burst, TCA_TBF_BURST}, is_open ? OPEN_BURST : frames * FRAME_COST},
  };
  request(pump, port, &tbf.head, frames ? sizeof tbf : sizeof tbf - sizeof tbf.burst);
}

void tc_fill_queue(struct pump *pump, uint32_t port, uint32_t queue, uint32_t frames) {
  pump->ports[port].queue[queue].is_limited = frames != UNLIMITED;
  fill_tbf(pump, port, TC_H_MIN(HTB_LEAF + queue) << 16, HTB_LEAF + queue, frames);
}

void tc_fill_shaper(struct pump *pump, uint32_t port, uint32_t frames) {
  fill_tbf(pump, port, SHAPER, TC_H_ROOT, frames);
}

static void change_class(struct pump *pump, uint32_t port, uint32_t handle, uint32_t parent,
                         struct tc_htb_opt parameters, uint64_t rate, uint64_t ceil) {
  parameters.rate = parameters.ceil =
      (struct tc_ratespec){.linklayer = TC_LINKLAYER_ETHERNET, .overhead = WIRE_OVERHEAD, .rate = 1};
  struct {
    struct request_head head;
    struct rtattr parameters_tag;
    struct tc_htb_opt parameters;
    struct rate64 rate, ceil;
  } htb = {
      .head = {.header.nlmsg_type = RTM_NEWTCLASS,
               .where = {.tcm_handle = handle, .tcm_parent = parent},
               .kind = "htb"},
      .parameters_tag = {RTA_LENGTH(sizeof htb.parameters), TCA_HTB_PARMS},
      .parameters = parameters,
      .rate = {{sizeof htb.rate, TCA_HTB_RATE64}, rate},
      .ceil = {{sizeof htb.ceil, TCA_HTB_CEIL64}, ceil},
  };
  request(pump, port, &htb.head, sizeof htb);
}

/* Hold HTB's top class to the port's rate at the lab's dilation, or set it free. */
void tc_shape(struct pump *pump, uint32_t port, int shaped) {
  const struct port_io *io = &pump->io[port];
  uint64_t rate = shaped ? io->wall_bytes_per_second : OPEN_BYTES_PER_SECOND;
  uint32_t burst = ticks(shaped ? io->burst : OPEN_BURST, rate);
  change_class(pump, port, HTB_TOP, HTB_ROOT, (struct tc_htb_opt){.buffer = burst, .cbuffer = burst}, rate, rate);
}

/* Give each queue's class its priority and its quantum. Strict ones go first, the highest among them.
 *
 * A class within a rate of its own beats every borrower, whatever their priorities. So all must
 * borrow from the top class, or none. A borrower regains a frame of its own in every minute of wall
 * time, so they borrow only in a lab that needs the top class to shape. */
void tc_schedule(struct pump *pump, uint32_t port) {
  struct lab_port *own = &pump->ports[port];
  /* Each turn sends a frame at least. A class that has never waited here must not lengthen the others'. */
  uint32_t lightest = UINT32_MAX, heaviest = 0;
  for (int index = 0; index < QUEUES; index++) {
    const struct queue *queue = &own->port.queue[index];
    if (own->queue[index].has_waited && !queue->strict) {
      lightest = min64(lightest, queue->weight);
      heaviest = max64(heaviest, queue->weight);
    }
  }
  own->longest_turn = heaviest / lightest;
  int borrows = pump->lab->may_keep_pace;
  uint32_t burst = ticks(OPEN_BURST, OPEN_BYTES_PER_SECOND), strict_above = 0;
  for (int index = QUEUES - 1; index >= 0; index--) {
    const struct queue *queue = &own->port.queue[index];
    if (!queue->configured)
      continue;
    int64_t frame = pump->lab->fabric.largest_frame;
    struct tc_htb_opt parameters = {
        .buffer = borrows ? 0 : burst,
        .cbuffer = burst,
        .quantum = queue->strict ? frame : max64(frame * queue->weight / lightest, frame),
        .prio = queue->strict ? strict_above++ : LOWEST_PRIORITY,
    };
    change_class(pump, port, HTB_LEAF + index, HTB_TOP, parameters, borrows ? 1 : OPEN_BYTES_PER_SECOND,
                 OPEN_BYTES_PER_SECOND);
  }
}

/* Return the errno of sending an empty frame. */
static int send_empty(int socket, uint32_t port, uint16_t type) {
  struct {
    struct ethernet eth;
    uint8_t padding[PFC_BYTES - sizeof(struct ethernet)];
  } frame = {.eth.type = NET16(type)};
  struct sockaddr_ll to = {.sll_family = AF_PACKET, .sll_protocol = frame.eth.type, .sll_ifindex = FIRST_IFINDEX + port};
  return sendto(socket, &frame, sizeof frame, MSG_DONTWAIT, (struct sockaddr *)&to, sizeof to) < 0 ? errno : 0;
}

/* A qdisc that was changed sleeps on until it is given a frame, or until HTB's timer fires, which it
 * does about once in a second of wall time. So every change that may free a frame needs a kick, and
 * the kick must leave no trace: behind a shaper it goes to a class that drops it. */
void tc_kick(struct pump *pump, uint32_t port) {
  int64_t moved = pump->lab->fabric.moved;
  int error = send_empty(pump->io[port].packet_socket, port, ETHERTYPE_KICK);
  if (error && error != ENOBUFS)
    fail(&pump->core, error);
  await_kernel(pump, port, moved);
}

/* Return once the kernel has taken all that was in this CPU's backlog. */
void tc_flush_backlog(struct pump *pump, uint32_t port) {
  int64_t markers = __atomic_load_n(&pump->lab->markers, __ATOMIC_ACQUIRE);
  int error = send_empty(pump->io[port].pause_socket, port, ETHERTYPE_MARKER);
  for (int naps = 0; !error && __atomic_load_n(&pump->lab->markers, __ATOMIC_ACQUIRE) == markers; naps++) {
    nanosleep(&(struct timespec){.tv_nsec = MARKER_NAP_WALL_NS}, NULL);
    error = naps < MARKER_NAPS ? 0 : ETIMEDOUT;
  }
  if (error)
    fail(&pump->core, error);
}
