/* The elastic clock: it moves on as soon as the packets have, and no sooner.
 *
 * HTB's rates follow the wall clock, so they are lifted. Each switch port's shaper, a TBF above its
 * HTB, takes their place: it is filled with one grant of bytes whenever the emulated clock reaches
 * the end of the frames that the last grant let through.
 */
#include "pump_state.h"

#define DELICATE_BURSTS 64
#define MAX_PATIENCE_WALL_NS 100000000
#define MIN_PATIENCE_WALL_NS 1000000

static int has_frames_to_send(const struct port *port) {
  for (int queue = 0; queue < QUEUES; queue++)
    if (__atomic_load_n(&port->queue[queue].bytes, __ATOMIC_ACQUIRE) && !port->queue[queue].paused)
      return 1;
  return 0;
}

static void fill_shaper(struct pump *pump, uint32_t id, uint32_t bytes, int64_t now) {
  struct lab_port *port = &pump->ports[id];
  port->has_shaper = bytes != UNLIMITED;
  port->allowance = bytes;
  port->is_dry = 0;
  tc_fill_shaper(pump, id, bytes);
  if (has_frames_to_send(&port->port))
    tc_kick(pump, id, now);
}

void shaper_schedule(struct pump *pump, struct event event) {
  event.at = max64(event.at, pump->ports[event.id].port.free_at);
  schedule(&pump->core, event);
}

/* Frames that leave in clumps would blur a threshold that acts on the byte: the count of pauses
 * can double. They would also add a tenth to the time of a small message. So while buffers overflow,
 * or if such times are reported, a port that has a queue sends one frame at a time. */
static uint32_t grant(const struct pump *pump, uint32_t id, int64_t now) {
  const struct lab *lab = pump->lab;
  int overflows = lab->fabric.overflowed_at && now - lab->fabric.overflowed_at < DELICATE_BURSTS * lab->burst;
  int64_t bytes = (overflows || pump->times_small_messages) && pump->ports[id].in_classes ? 0 : pump->io[id].grant;
  return max64(bytes, lab->fabric.largest_frame) + KICK_BYTES;
}

void shaper_grant(struct pump *pump, struct event event, int64_t now) {
  if (pump->ports[event.id].is_dry)
    fill_shaper(pump, event.id, grant(pump, event.id, now), now);
}

void shaper_start(struct pump *pump, uint32_t id) {
  if (!pump->ports[id].has_shaper)
    fill_shaper(pump, id, grant(pump, id, pump->lab->fabric.now), pump->lab->fabric.now);
}

void pump_reshape(struct pump *pump, uint32_t id) { tc_shape(pump, id, !pump->lab->is_elastic); }

void clock_set_free(struct pump *pump) {
  pump->lab->is_elastic = 1;
  for (uint32_t id = 0; id < pump->core.port_count; id++) {
    if (!pump->ports[id].port.is_nic)
      shaper_start(pump, id);
    tc_shape(pump, id, 0);
  }
}

void pump_keep_pace(struct pump *pump) {
  struct lab *lab = pump->lab;
  if (!lab->is_elastic)
    return;
  for (uint32_t id = 0; id < pump->core.port_count; id++) {
    tc_shape(pump, id, 1);
    if (pump->ports[id].has_shaper && !pump->io[id].needs_shaper)
      fill_shaper(pump, id, UNLIMITED, lab->fabric.now);
  }
  lab->offset = lab->fabric.now - clock_dilated(lab, wall_ns());
  __atomic_store_n(&lab->is_elastic, 0, __ATOMIC_RELEASE);
}

/* Whether Open vSwitch has a frame that it may still return. Its rules may have dropped it, so the
 * wait ends in time, and sooner with each one in a row that was in vain. */
int slow_path_is_busy(struct pump *pump) {
  const struct lab *lab = pump->lab;
  struct slow_path *own = &pump->state->slow_path;
  int64_t returned = __atomic_load_n(&lab->slow_returned, __ATOMIC_ACQUIRE);
  int64_t away = lab->slow_sent - returned;
  if (away > own->given_up) {
    if (returned != own->returned || !own->patience_wall_ns)
      own->patience_wall_ns = MAX_PATIENCE_WALL_NS;
    own->returned = returned;
    if (wall_ns() - lab->slow_sent_wall_ns < own->patience_wall_ns)
      return 1;
    own->patience_wall_ns = max64(own->patience_wall_ns / 2, MIN_PATIENCE_WALL_NS);
  }
  own->given_up = away;
  return 0;
}

static int is_sending(const struct lab_port *own) { return !own->is_dry && has_frames_to_send(&own->port); }

/* Whether the clock must wait before it moves on to `next`.
 *
 * As a rule the kernel has carried a frame as far as it can go when `sendto` returns, and a look
 * at the port that it was sent on shows whether it has. Without such news, every port is asked. */
int packets_are_moving(struct pump *pump, int64_t next) {
  struct pump_state *own = pump->state;
  if (slow_path_is_busy(pump))
    return 1;
  if (own->last_sent) {
    if (is_sending(own->last_sent))
      return 1;
    own->last_sent = NULL;
    own->settled_at = pump->lab->fabric.now;
  }
  if (next - own->settled_at <= pump->lab->burst)
    return 0;
  for (uint32_t id = 0; pump->lab->fabric.queued && id < pump->core.port_count; id++)
    if (is_sending(&pump->ports[id]))
      return 1;
  own->settled_at = next;
  return 0;
}
