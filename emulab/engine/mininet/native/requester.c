/* The sending side of RoCEv2: RDMA WRITE, with go-back-N or selective repeat, and a timer. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "workings.h"

#define DEFAULT_PARTITION 0xffff
#define MIGRATED 0x40

static int make_room(struct requester *requester) {
  if (requester->oldest > requester->count / 2) {
    requester->count -= requester->oldest;
    requester->current -= requester->oldest;
    memmove(requester->messages, requester->messages + requester->oldest,
            requester->count * sizeof(struct message));
    requester->oldest = 0;
    return 1;
  }
  size_t capacity = 2 * requester->capacity + 8;
  struct message *messages = realloc(requester->messages, capacity * sizeof *messages);
  if (!messages)
    return 0;
  requester->messages = messages;
  requester->capacity = capacity;
  return 1;
}

void pump_post(struct pump *pump, uint32_t id, int64_t bytes, int64_t at) {
  struct sender *sender = &pump->senders[id];
  struct requester *requester = &pump->workings->requesters[id];
  if (requester->count == requester->capacity && !make_room(requester)) {
    fail(pump, ENOMEM);
    return;
  }
  int64_t packets = max64((bytes + sender->payload - 1) / sender->payload, 1);
  requester->messages[requester->count++] = (struct message){sender->posted, packets, bytes};
  int was_idle = sender->next == sender->posted;
  sender->posted += packets;
  if (was_idle)
    nic_offer(pump, id, at);
}

static void start_timer(struct pump *pump, uint32_t id, int64_t deadline) {
  struct requester *requester = &pump->workings->requesters[id];
  requester->deadline = deadline;
  if (!requester->timer_pending)
    agenda_add(pump, (struct event){.at = deadline, .kind = EVENT_TIMEOUT, .id = id});
  requester->timer_pending = 1;
}

static int64_t end_of(const struct message *message) { return message->first + message->packets; }

/* Return the first gap that still needs resending, if any. */
static struct gap *open_gap(const struct sender *sender, struct requester *requester) {
  for (; requester->gaps_taken != requester->gaps_added; requester->gaps_taken++) {
    struct gap *gap = &requester->gaps[requester->gaps_taken % MAX_GAPS];
    gap->next = max64(gap->next, sender->acked);
    if (gap->next < gap->end)
      return gap;
  }
  return NULL;
}

int requester_has_work(const struct pump *pump, uint32_t id) {
  const struct sender *sender = &pump->senders[id];
  struct requester *requester = &pump->workings->requesters[id];
  if (requester->gave_up || pump->lab->halted)
    return 0;
  /* A window that shrank while no ACK was owed lets one frame out, to ask for one. */
  int has_room = sender->next - sender->acked < sender->window || requester->awaited <= sender->acked;
  return open_gap(sender, requester) || (sender->next < sender->posted && has_room);
}

/* Return the packets from `psn` on, of `count`, that ask for an ACK. */
static uint64_t ack_requests(const struct sender *sender, int64_t psn, int64_t count) {
  uint64_t set = 0;
  for (int64_t n = sender->ack_every - 1 - psn % sender->ack_every; n < count; n += sender->ack_every)
    set |= 1ull << n;
  return set;
}

/* Send the next frame, and return its size. Payload and ICRC are zeros. */
int64_t requester_send(struct pump *pump, uint32_t id, int64_t at) {
  struct sender *sender = &pump->senders[id];
  struct requester *requester = &pump->workings->requesters[id];
  struct gap *gap = open_gap(sender, requester);
  int64_t *next = gap ? &gap->next : &sender->next, psn = *next;
  size_t place = gap ? requester->oldest : requester->current;
  while (psn >= end_of(&requester->messages[place]))
    place++;
  if (!gap)
    requester->current = place;
  const struct message *message = &requester->messages[place];
  int64_t bound = gap ? gap->end : max64(sender->acked + sender->window, psn + 1);
  int64_t end = *next = min64(min64(end_of(message), bound), psn + sender->train), count = end - psn;
  int first = psn == message->first, last = end == end_of(message);
  int fills_window = sender->next - sender->acked >= sender->window;
  uint64_t asks_ack = ack_requests(sender, psn, count);
  asks_ack |= (uint64_t)(last || gap || fills_window) << (count - 1);
  /* Of the frame's last packet. */
  uint32_t payload = min64(message->bytes - (end - 1 - message->first) * sender->payload, sender->payload);
  uint32_t padding = -payload & 3, full = DATA_OVERHEAD + sender->payload;
  uint32_t bytes = (count - 1) * (full + WIRE_OVERHEAD) + DATA_OVERHEAD + first * RETH_BYTES + payload + padding;

  struct train_frame *frame = (struct train_frame *)pump->workings->frame;
  *frame = (struct train_frame){0};
  memcpy(frame, sender->header, HEADER_BYTES);
  frame->roce.ip.id = NET16(++requester->ip_id);
  set_lengths(&frame->roce, bytes);
  frame->roce.bth = (struct bth){
      .opcode = first ? (last ? WRITE_ONLY : WRITE_FIRST) : (last ? WRITE_LAST : WRITE_MIDDLE),
      .flags = MIGRATED | padding << 4,
      .partition = NET16(DEFAULT_PARTITION),
      .qpn = NET32(FIRST_QPN + id),
      .psn = NET32((psn & PSN_MASK) | (asks_ack ? ACK_REQUEST : 0) | (count > 1 ? IS_TRAIN : 0)),
  };
  uint32_t reth[] = {0, 0, 0, first ? NET32(message->bytes) : 0}; /* address, key, length */
  memcpy(pump->workings->frame + offsetof(struct roce, aeth), reth, sizeof reth);
  if (count > 1)
    frame->train = (struct train){
        .aboard = ~0ull >> (64 - count),
        .asks_ack = asks_ack,
        .ps_per_kib = sender->ps_per_kib,
        .length = count,
        .full_bytes = full,
        .first_extra = first * RETH_BYTES,
        .last_short = sender->payload - payload - padding,
        .last_payload = payload,
    };
  transmit(pump, sender->nic, pump->outlets[sender->nic].packet_socket, FIRST_IFINDEX + sender->nic,
           frame, bytes, at);

  sender->packets += count;
  sender->retransmitted += max64(min64(end, sender->highest) - psn, 0);
  sender->highest = max64(sender->highest, sender->next);
  requester->last_at = at;
  requester->last_bytes = bytes;
  /* The timer runs only while an ACK is owed, so a slow pace alone never fires it. */
  if (asks_ack) {
    requester->awaited = max64(requester->awaited, psn + 64 - __builtin_clzll(asks_ack));
    if (!requester->deadline)
      start_timer(pump, id, at + sender->timeout);
  }
  return bytes;
}

static void go_back(struct pump *pump, uint32_t id, int64_t at) {
  struct requester *requester = &pump->workings->requesters[id];
  pump->senders[id].next = pump->senders[id].acked;
  requester->current = requester->oldest;
  requester->deadline = 0;
  requester->awaited = 0;
  requester->gaps_taken = requester->gaps_added;
  nic_offer(pump, id, at);
}

static void tell_loss(struct pump *pump, struct event event) {
  event.kind = EVENT_LOSS;
  if (pump->senders[event.id].tell_losses)
    tell_python(pump, event);
}

static void add_gap(struct pump *pump, struct event nak) {
  const struct sender *sender = &pump->senders[nak.id];
  struct requester *requester = &pump->workings->requesters[nak.id];
  int64_t first = sender->acked + ((nak.value - sender->acked) & PSN_MASK);
  int64_t end = first + ((nak.detail - nak.value) & PSN_MASK);
  if (end > sender->next || requester->gaps_added - requester->gaps_taken == MAX_GAPS)
    return;
  requester->gaps[requester->gaps_added++ % MAX_GAPS] = (struct gap){first, end};
  nic_offer(pump, nak.id, nak.at);
}

void requester_answered(struct pump *pump, struct event event) {
  struct sender *sender = &pump->senders[event.id];
  struct requester *requester = &pump->workings->requesters[event.id];
  if (event.kind == EVENT_NAK) {
    sender->naks++;
    tell_loss(pump, event);
    if (sender->selective) {
      add_gap(pump, event);
      return;
    }
  }
  int64_t gained = (event.value + (event.kind == EVENT_ACK) - sender->acked) & PSN_MASK;
  if (gained > sender->highest - sender->acked)
    return; /* older than what is already known */
  if (gained) {
    sender->acked += gained;
    sender->next = max64(sender->next, sender->acked);
    while (requester->oldest < requester->count &&
           end_of(&requester->messages[requester->oldest]) <= sender->acked)
      requester->oldest++;
    if (requester->current < requester->oldest)
      requester->current = requester->oldest;
    requester->retries = 0;
    requester->deadline = 0;
    if (requester->awaited > sender->acked)
      start_timer(pump, event.id, event.at + sender->timeout);
  }
  if (event.kind == EVENT_NAK)
    go_back(pump, event.id, event.at);
  else if (!requester->listed && requester_has_work(pump, event.id))
    nic_offer(pump, event.id, event.at); /* its window has opened */
  if (event.kind == EVENT_ACK && sender->tell_acks)
    tell_python(pump, event);
}

void requester_check_timer(struct pump *pump, struct event event) {
  struct sender *sender = &pump->senders[event.id];
  struct requester *requester = &pump->workings->requesters[event.id];
  requester->timer_pending = 0;
  if (!requester->deadline || pump->lab->halted)
    return;
  if (requester->deadline > event.at) {
    start_timer(pump, event.id, requester->deadline);
    return;
  }
  sender->timeouts++;
  if (requester->retries++ < sender->retry_limit) {
    go_back(pump, event.id, event.at);
    tell_loss(pump, event);
    return;
  }
  requester->gave_up = 1;
  requester->deadline = 0;
  event.kind = EVENT_GAVE_UP;
  tell_python(pump, event);
}
