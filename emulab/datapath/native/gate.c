/* PFC: stops and restarts one queue of a port, by re-rating the TBF below its HTB class. */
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
  tc_fill_gate(pump, event.id, event.value, close ? pump->lab->largest_frame : UNLIMITED);
  if (!close && queue->bytes && !port->is_dry)
    tc_kick(pump, event.id, at);
  if (!close && port->is_nic)
    nic_wake(pump, event.id, at);
}
