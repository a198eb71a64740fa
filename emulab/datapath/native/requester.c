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
    struct gap *gap = &requester->gaps[requester->gaps_taken % MOST_GAPS];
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

/* Send the next frame, and return its size. Payload and ICRC are zeros. */
int64_t requester_send(struct pump *pump, uint32_t id, int64_t at) {
  struct sender *sender = &pump->senders[id];
  struct requester *requester = &pump->workings->requesters[id];
  struct gap *gap = open_gap(sender, requester);
  int64_t psn = gap ? gap->next++ : sender->next++;
  size_t place = gap ? requester->oldest : requester->current;
  while (psn >= end_of(&requester->messages[place]))
    place++;
  if (!gap)
    requester->current = place;
  const struct message *message = &requester->messages[place];
  int64_t offset = (psn - message->first) * sender->payload;
  int first = !offset, last = psn + 1 == end_of(message);
  int fills_window = sender->next - sender->acked >= sender->window;
  int wants_ack = last || gap || fills_window || sender->next % sender->ack_every == 0;
  uint32_t payload = min64(message->bytes - offset, sender->payload), padding = -payload & 3;
  uint32_t bytes = DATA_OVERHEAD + (first ? RETH_BYTES : 0) + payload + padding;

  struct roce *frame = (struct roce *)pump->workings->frame;
  memcpy(frame, sender->header, HEADER_BYTES);
  frame->ip.id = NET16(++requester->ip_id);
  set_lengths(frame, bytes);
  frame->bth = (struct bth){
      .opcode = first ? (last ? WRITE_ONLY : WRITE_FIRST) : (last ? WRITE_LAST : WRITE_MIDDLE),
      .flags = MIGRATED | padding << 4,
      .partition = NET16(DEFAULT_PARTITION),
      .qpn = NET32(FIRST_QPN + id),
      .psn = NET32((psn & PSN_MASK) | (wants_ack ? ACK_REQUEST : 0)),
  };
  uint32_t reth[] = {0, 0, 0, first ? NET32(message->bytes) : 0}; /* address, key, length */
  memcpy(pump->workings->frame + offsetof(struct roce, aeth), reth, sizeof reth);
  transmit(pump, sender->nic, FIRST_IFINDEX + sender->nic, frame, bytes, at);

  sender->packets++;
  sender->retransmitted += psn < sender->highest;
  sender->highest = max64(sender->highest, sender->next);
  requester->last_at = at;
  requester->last_bytes = bytes;
  /* The timer runs only while an ACK is owed, so a slow pace alone never fires it. */
  if (wants_ack) {
    requester->awaited = max64(requester->awaited, psn + 1);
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
  if (end > sender->next || requester->gaps_added - requester->gaps_taken == MOST_GAPS)
    return;
  requester->gaps[requester->gaps_added++ % MOST_GAPS] = (struct gap){first, end};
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
