/* PFC: stops and restarts one queue of a port, by re-rating the TBF below its HTB class. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#include "workings.h"

#define SMALLEST_FRAME 60
#define OPEN_BYTES_PER_SECOND 4000000000u
#define OPEN_BURST (1u << 24)

static void rate_gate(struct pump *pump, uint32_t port, uint32_t queue, int open) {
  const struct outlet *outlet = &pump->outlets[port];
  struct {
    struct nlmsghdr header;
    struct tcmsg where;
    struct rtattr kind_tag;
    char kind[4];
    struct rtattr options_tag, parameters_tag;
    struct tc_tbf_qopt parameters;
    struct rtattr burst_tag;
    uint32_t burst;
  } request = {
      .header = {.nlmsg_len = sizeof request, .nlmsg_type = RTM_NEWQDISC, .nlmsg_flags = NLM_F_REQUEST},
      .where = {.tcm_ifindex = FIRST_IFINDEX + port,
                .tcm_handle = TC_H_MIN(HTB_LEAF + queue) << 16,
                .tcm_parent = HTB_LEAF + queue},
      .kind_tag = {RTA_LENGTH(sizeof request.kind), TCA_KIND},
      .kind = "tbf",
      .options_tag = {RTA_LENGTH(RTA_LENGTH(sizeof request.parameters) + RTA_LENGTH(4)), TCA_OPTIONS},
      .parameters_tag = {RTA_LENGTH(sizeof request.parameters), TCA_TBF_PARMS},
      .parameters = {.rate = {.linklayer = TC_LINKLAYER_ETHERNET, .rate = open ? OPEN_BYTES_PER_SECOND : 1},
                     .limit = GATE_LIMIT},
      .burst_tag = {RTA_LENGTH(4), TCA_TBF_BURST},
      /* A TBF drops frames larger than its burst, and every change lets one burst through. */
      .burst = open ? OPEN_BURST : outlet->largest_frame,
  };
  struct {
    struct nlmsghdr header;
    struct nlmsgerr body;
  } refusal;
  if (send(outlet->netlink_socket, &request, sizeof request, 0) < 0)
    fail(pump, errno);
  else if (recv(outlet->netlink_socket, &refusal, sizeof refusal, MSG_DONTWAIT) > 0)
    fail(pump, -refusal.body.error);
}

/* An 802.1Qbb frame, for whoever watches the link. The gate does the pausing. */
static void send_pfc_frame(struct pump *pump, uint32_t port, uint32_t queue, int pause, int64_t at) {
  struct {
    struct ethernet eth;
    uint16_t opcode, enabled, quanta[QUEUES];
    uint8_t padding[26];
  } frame = {
      .eth = {{0x01, 0x80, 0xc2, 0, 0, 0x01}, {0x02, 0, 0, port >> 16, port >> 8, port}, NET16(ETHERTYPE_PFC)},
      .opcode = NET16(0x0101),
      .enabled = NET16(1 << queue),
  };
  frame.quanta[queue] = pause ? 0xffff : 0;
  transmit(pump, port, FIRST_IFINDEX + port, &frame, sizeof frame, at);
}

/* A re-rated qdisc sleeps on until something is sent through it. */
static void kick(struct pump *pump, uint32_t port, int64_t at) {
  struct {
    struct ethernet eth;
    uint8_t padding[SMALLEST_FRAME - sizeof(struct ethernet)];
  } frame = {.eth.type = NET16(ETHERTYPE_KICK)};
  transmit(pump, port, FIRST_IFINDEX + port, &frame, sizeof frame, at);
}

void gate_schedule(struct pump *pump, struct event event, int64_t now) {
  const struct port *port = &pump->ports[event.id];
  /* Buffers fill and drain as tc moves packets, which may be a burst ahead of the wire clock. */
  if (event.kind == EVENT_RESUME)
    event.at = min64(event.at, now);
  else if (!port->is_nic)
    event.at -= max64(port->free_at - now, 0);
  int64_t *latest = &pump->workings->ports[event.id].gate_at[event.value];
  event.at = *latest = max64(*latest, event.at + 2 * port->delay);
  agenda_add(pump, event);
  int64_t sent_at = event.at - 2 * port->delay;
  send_pfc_frame(pump, port->peer, event.value, event.kind == EVENT_PAUSE, sent_at);
}

void gate_move(struct pump *pump, struct event event, int64_t now) {
  struct port *port = &pump->ports[event.id];
  struct queue *queue = &port->queue[event.value];
  int close = event.kind == EVENT_PAUSE;
  if (close == queue->closed || (close && !queue->lossless))
    return;
  int64_t at = catch_up(pump->lab, event.at, now, LAG_GATE);
  queue->closed = close;
  if (close) {
    queue->closed_at = at;
  } else {
    queue->closed_for += at - queue->closed_at;
    queue->free_at = max64(queue->free_at, at);
    pump->workings->ports[event.id].opened_at[event.value] = at;
  }
  rate_gate(pump, event.id, event.value, !close);
  if (!close && queue->bytes)
    kick(pump, event.id, at);
  if (!close && port->is_nic)
    nic_wake(pump, event.id, at);
}
