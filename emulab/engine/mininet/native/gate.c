/* PFC and credits: they stop and restart one queue of a port, by the TBF below its HTB class. */
#include "workings.h"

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
  transmit(pump, port, pump->outlets[port].pause_socket, FIRST_IFINDEX + port, &frame, sizeof frame, at);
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

static void set_gate(struct pump *pump, uint32_t id, uint32_t index, int close, int64_t due, int64_t now) {
  struct port *port = &pump->ports[id];
  struct queue *queue = &port->queue[index];
  if (close == queue->closed)
    return;
  int64_t at = catch_up(pump->lab, due, now, LAG_GATE);
  queue->closed = close;
  if (close) {
    queue->closed_at = at;
  } else {
    queue->closed_for += at - queue->closed_at;
    queue->free_at = max64(queue->free_at, at);
    pump->workings->ports[id].opened_at[index] = at;
  }
  tc_fill_gate(pump, id, index, close ? pump->lab->largest_frame : UNLIMITED);
  if (!close && queue->bytes && !port->is_dry)
    tc_kick(pump, id, at);
  if (!close && port->is_nic)
    nic_wake(pump, id, at);
}

void gate_move(struct pump *pump, struct event event, int64_t now) {
  struct queue *queue = &pump->ports[event.id].queue[event.value];
  queue->is_asked = event.kind == EVENT_PAUSE && queue->lossless;
  set_gate(pump, event.id, event.value, queue->is_asked && !queue->discards, event.at, now);
}

void gate_credit(struct pump *pump, struct event event, int64_t now) {
  struct port *port = &pump->ports[event.id];
  struct queue *account = &port->queue[event.value];
  ADD(account->on_credit, -event.detail);
  /* First, so that a frame which comes meanwhile raises a new event. */
  __atomic_store_n(&account->pausing, 0, __ATOMIC_SEQ_CST);
  int is_out = account->on_credit + pump->lab->largest_frame > port->lane_buffer;
  if (is_out)
    account->pausing = 1;
  set_gate(pump, port->peer, event.value, is_out, event.at, now);
}

void pump_pause(struct pump *pump, uint32_t port, uint32_t queue, int pause, int64_t at) {
  pump->ports[pump->ports[port].peer].queue[queue].pauses += pause;
  gate_schedule(pump, (struct event){at, 0, pause ? EVENT_PAUSE : EVENT_RESUME, port, queue, 0}, at);
}

void pump_discard(struct pump *pump, uint32_t port, uint32_t index, int discard, int64_t at) {
  struct queue *queue = &pump->ports[port].queue[index];
  queue->discards = discard;
  set_gate(pump, port, index, queue->is_asked && !discard, at, at);
}
