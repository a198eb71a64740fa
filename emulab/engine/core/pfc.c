/* PFC and credits at the port that they stop and restart. */
#include "internal.h"

static void set_paused(struct core *core, uint32_t id, uint32_t index, int pause, int64_t due, int64_t now) {
  struct port *port = port_of(core, id);
  struct queue *queue = &port->queue[index];
  if (pause == queue->paused)
    return;
  queue->paused = pause;
  int64_t at = engine_pause_changed(core, id, index, due, now);
  if (pause)
    queue->paused_at = at;
  else
    queue->paused_for += at - queue->paused_at;
  if (!pause && port->is_nic)
    nic_wake(core, id, at);
}

void pfc_received(struct core *core, struct event event, int64_t now) {
  struct queue *queue = &port_of(core, event.id)->queue[event.value];
  queue->pause_requested = event.kind == EVENT_PAUSE && queue->lossless;
  set_paused(core, event.id, event.value, queue->pause_requested && !queue->discards, event.at, now);
}

/* In eBPF the switch may interrupt this. */
void credits_changed(struct core *core, struct event event, int64_t now) {
  struct port *port = port_of(core, event.id);
  struct queue *ingress = &port->queue[event.value];
  __atomic_fetch_sub(&ingress->on_credit, event.detail, __ATOMIC_RELAXED);
  /* First, so that a frame which comes meanwhile raises a new event. */
  __atomic_store_n(&ingress->pausing, 0, __ATOMIC_SEQ_CST);
  int is_out = ingress->on_credit + core->fabric->largest_frame > port->lane_buffer + port->pipeline_bytes;
  if (is_out)
    ingress->pausing = 1;
  set_paused(core, port->peer, event.value, is_out, event.at, now);
}

void core_pause(struct core *core, uint32_t port, uint32_t queue, int pause, int64_t at) {
  port_of(core, port_of(core, port)->peer)->queue[queue].pfc_pauses += pause;
  engine_send_pfc(core, (struct event){at, 0, pause ? EVENT_PAUSE : EVENT_RESUME, port, queue, 0}, at);
}

void core_discard(struct core *core, uint32_t port, uint32_t index, int discard, int64_t at) {
  struct queue *queue = &port_of(core, port)->queue[index];
  queue->discards = discard;
  set_paused(core, port, index, queue->pause_requested && !discard, at, at);
}
