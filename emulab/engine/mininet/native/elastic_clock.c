/* The elastic clock: it moves on as soon as the packets have, and no sooner.
 *
 * HTB's rates follow the wall clock, so they are lifted. Each switch port's shaper, a TBF above its
 * HTB, takes their place: it is filled with one grant of frames whenever the emulated clock reaches
 * the end of the frames that the last grant let through.
 */
#include <math.h>

#include "pump_state.h"

#define DELICATE_BURSTS 64
#define MAX_PATIENCE_WALL_NS 100000000
#define MIN_PATIENCE_WALL_NS 1000000
#define SOFTIRQ_FRAMES 64       /* net.core.dev_weight */
#define SOFTIRQ_WALL_NS 500000  /* a softirq's limits are two ticks, of which one may be just ending */
#define LONGEST_HTB_TURN 4      /* frames */

static int has_frames_to_send(const struct port *port) {
  for (int queue = 0; queue < QUEUES; queue++)
    if (__atomic_load_n(&port->queue[queue].bytes, __ATOMIC_ACQUIRE) && !port->queue[queue].paused)
      return 1;
  return 0;
}

/* As a rule the kernel has carried every frame as far as it can go when `sendto` returns. But a
 * softirq that has taken long, or many frames, leaves the rest to ksoftirqd, and before Linux 6.5
 * none starts while that thread has work. The pump must not look at the ports meanwhile.
 * `moved` is the count of link crossings before something was sent on port `id`. */
void await_kernel(struct pump *pump, uint32_t id, int64_t moved) {
  if (!pump->lab->is_elastic)
    return;
  const int64_t *crossings = &pump->lab->fabric.moved;
  int64_t count = __atomic_load_n(crossings, __ATOMIC_ACQUIRE) - moved, wall = wall_ns();
  int took_long = wall - pump->state->awaited_wall_ns > SOFTIRQ_WALL_NS;
  pump->state->awaited_wall_ns = wall;
  pump->state->last_sent = &pump->ports[id];
  if (count && count < SOFTIRQ_FRAMES && !took_long)
    return;
  do {
    moved = __atomic_load_n(crossings, __ATOMIC_ACQUIRE);
    tc_flush_backlog(pump, id);
  } while (moved != __atomic_load_n(crossings, __ATOMIC_ACQUIRE) && !pump->core.error);
}

static void fill_shaper(struct pump *pump, uint32_t id, uint32_t frames) {
  struct lab_port *port = &pump->ports[id];
  port->has_shaper = frames != UNLIMITED;
  port->allowance = frames;
  port->is_dry = 0;
  tc_fill_shaper(pump, id, frames);
  if (port->in_classes || port->direct_frames)
    tc_kick(pump, id);
}

void shaper_schedule(struct pump *pump, struct event event) {
  event.at = max64(event.at, pump->ports[event.id].port.free_at);
  schedule(&pump->core, event);
}

/* Frames that leave in clumps would blur a threshold that acts on the byte: the count of pauses
 * can double. They would also add a tenth to the time of a small message. So while buffers overflow,
 * or if such times are reported, a port that has a queue sends one frame at a time. Ports that share
 * a backplane always do. */
static uint32_t grant(const struct pump *pump, uint32_t id, int64_t now) {
  const struct lab *lab = pump->lab;
  int overflows = lab->fabric.overflowed_at && now - lab->fabric.overflowed_at < DELICATE_BURSTS * lab->burst;
  if (((overflows || pump->times_small_messages) && pump->ports[id].in_classes) ||
      (pump->io[id].needs_shaper && lab->is_elastic))
    return 1;
  return max64(pump->io[id].grant / lab->fabric.largest_frame, 1);
}

static void open_queues(struct pump *pump, uint32_t id) {
  struct lab_port *own = &pump->ports[id];
  own->is_scheduled = 0;
  for (uint32_t index = 0; index < QUEUES; index++)
    if (own->queue[index].is_limited && !own->port.queue[index].paused)
      tc_fill_queue(pump, id, index, UNLIMITED);
}

/* Charge what the port has sent since the last time. Return the weighted queues that can send.
 *
 * The shaper takes a frame ahead of its turn, so the round follows the tags that wait, and not the
 * frames that went. More than a grant went while nothing was being picked, and is no debt. */
static uint32_t charge_queues(struct pump *pump, uint32_t id) {
  struct lab_port *own = &pump->ports[id];
  struct scheduler *scheduler = &pump->state->ports[id].scheduler;
  double first = INFINITY, last = scheduler->round;
  uint32_t ready = 0;
  for (uint32_t index = 0; index < QUEUES; index++) {
    const struct queue *queue = &own->port.queue[index];
    if (!queue->configured || queue->strict)
      continue;
    int64_t sent = queue->sent_bytes + queue->sent_packets * WIRE_OVERHEAD;
    double fresh = min64(sent - own->queue[index].charged, pump->io[id].burst);
    double tag = scheduler->tag[index] = start_tag(scheduler, index) + fresh / queue->weight;
    own->queue[index].charged = sent;
    last = tag > last ? tag : last;
    if (queue->bytes && !queue->paused) {
      ready |= 1u << index;
      first = tag < first ? tag : first;
    }
  }
  scheduler->round = ready ? first : last;
  return ready;
}

/* HTB's round robin gives each class its whole share in one turn. Where classes of very unlike weights
 * meet, the pump picks each frame by fair queueing instead, through the TBFs below the classes, until
 * the port has none left to send. Return whether it does. */
static int schedule_fairly(struct pump *pump, uint32_t id) {
  struct lab_port *own = &pump->ports[id];
  if (!own->is_scheduled && (own->longest_turn <= LONGEST_HTB_TURN || !pump->lab->is_elastic))
    return 0;
  uint32_t ready = charge_queues(pump, id);
  if (!ready) {
    open_queues(pump, id);
    return 0;
  }
  if (!own->is_scheduled && !(ready & (ready - 1)))
    return 0;
  own->is_scheduled = 1;
  uint32_t next = pick_class(&pump->state->ports[id].scheduler, &own->port, ready);
  for (uint32_t index = 0; index < QUEUES; index++)
    if (index == next || (ready >> index & 1 && !own->queue[index].is_limited))
      tc_fill_queue(pump, id, index, index == next);
  return 1;
}

void shaper_grant(struct pump *pump, struct event event, int64_t now) {
  if (pump->ports[event.id].is_dry)
    fill_shaper(pump, event.id, schedule_fairly(pump, event.id) ? 1 : grant(pump, event.id, now));
}

void shaper_start(struct pump *pump, uint32_t id) {
  if (!pump->ports[id].has_shaper)
    fill_shaper(pump, id, grant(pump, id, pump->lab->fabric.now));
}

void pump_reshape(struct pump *pump, uint32_t id) {
  tc_shape(pump, id, !pump->lab->is_elastic);
  tc_schedule(pump, id);
}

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
    open_queues(pump, id);
    if (pump->ports[id].has_shaper && !pump->io[id].needs_shaper)
      fill_shaper(pump, id, UNLIMITED);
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
 * Just after a fixed clock, HTB may still be waiting for its timer. A look at the port that was last
 * sent on shows that. Without such news, every port is asked. */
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
