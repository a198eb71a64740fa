/* The receiving side of RoCEv2: the sequence check, ACK, NAK and CNP. */
#pragma once
#include "trains.bpf.h"

/* IP identifiers count a queue pair's frames. A longer step back is a wrap, not a reordering. */
#define REORDER_WINDOW 1024

INLINE void turn_around(struct roce *frame, uint8_t tos) {
  struct ethernet eth = frame->eth;
  __builtin_memcpy(frame->eth.src, eth.dst, sizeof eth.dst);
  __builtin_memcpy(frame->eth.dst, eth.src, sizeof eth.src);
  uint32_t src = frame->ip.src;
  frame->ip.src = frame->ip.dst;
  frame->ip.dst = src;
  frame->ip.tos = tos;
}

/* Send a copy of the turned-around frame, cut down to an ACK or a CNP. */
INLINE void reply(struct __sk_buff *skb, uint32_t bytes, enum opcode opcode, uint32_t qpn,
                  uint32_t psn, uint32_t aeth, uint16_t ip_id) {
  /* Cutting first and growing afterwards leaves zeros in the rest. */
  if (bpf_skb_change_tail(skb, sizeof(struct roce), 0) || bpf_skb_change_tail(skb, bytes, 0))
    return;
  struct roce *frame = roce_of(skb);
  if (!frame)
    return;
  frame->ip.id = NET16(ip_id);
  frame->bth.opcode = opcode;
  frame->bth.flags = 0;
  frame->bth.qpn = NET32(qpn);
  frame->bth.psn = NET32(psn);
  frame->aeth = NET32(aeth);
  set_lengths(frame, bytes);
  bpf_clone_redirect(skb, skb->ifindex, 0);
}

struct answer {
  uint32_t is_new;        /* whether the frame's payload is taken */
  uint32_t syndrome;      /* of an ACK or NAK that must be sent, or 0 */
  uint32_t missing, upto; /* for a NAK */
};

INLINE struct answer go_back_n(struct responder *qp, uint32_t psn) {
  uint32_t ahead = (psn - qp->expected_psn) & PSN_MASK;
  if (!ahead) {
    qp->expected_psn = (psn + 1) & PSN_MASK;
    qp->nak_sent = 0;
    return (struct answer){.is_new = 1};
  }
  /* One NAK for each gap. If the resent frame is lost too, only the timeout helps. */
  if (ahead >= PSN_HALF || qp->nak_sent)
    return (struct answer){0};
  qp->nak_sent = 1;
  return (struct answer){0, SYNDROME_NAK, qp->expected_psn, qp->messages};
}

INLINE uint64_t *word_of(struct responder *qp, uint64_t psn) {
  psn >>= 6;
  FORGET(psn);
  return &qp->ahead[psn & (REPEAT_WINDOW / 64 - 1)];
}

/* Move the expected PSN over all that has come. */
GLOBAL int close_gap(uint32_t id) {
  struct responder *qp = element(&responders, id);
  for (int i = 0; qp && i <= REPEAT_WINDOW / 64; i++) {
    uint32_t shift = qp->expected_psn & 63;
    uint64_t *word = word_of(qp, qp->expected_psn), bits = *word >> shift, run = bits & ~(bits + 1);
    if (!run)
      break;
    *word &= ~(run << shift);
    qp->expected_psn = (qp->expected_psn + count_bits(run)) & PSN_MASK;
  }
  return 0;
}

INLINE int is_before(uint32_t psn, uint32_t other) { return ((psn - other) & PSN_MASK) >= PSN_HALF; }

/* Keep a frame wherever it belongs. Return whether it is new. */
INLINE int place(struct responder *qp, uint32_t id, uint32_t psn) {
  uint64_t *word = word_of(qp, psn), bit = 1ull << (psn & 63);
  if (((psn - qp->expected_psn) & PSN_MASK) >= REPEAT_WINDOW || *word & bit)
    return 0;
  *word |= bit;
  close_gap(id);
  return 1;
}

/* A gap is taken for a frame on a slower path, so only the sender's timeout finds a loss. */
INLINE struct answer out_of_order(struct responder *qp, uint32_t id, uint32_t psn, int asks_ack) {
  if (!place(qp, id, psn))
    return (struct answer){0};
  if (asks_ack && !qp->owes_ack)
    qp->first_owed = qp->last_owed = psn;
  else if (asks_ack && is_before(qp->last_owed, psn))
    qp->last_owed = psn;
  qp->owes_ack |= asks_ack;
  if (!qp->owes_ack || !is_before(qp->first_owed, qp->expected_psn))
    return (struct answer){.is_new = 1};
  qp->first_owed = qp->last_owed;
  qp->owes_ack = !is_before(qp->last_owed, qp->expected_psn);
  return (struct answer){1, SYNDROME_ACK, 0, 0};
}

/* Frames beyond a gap are kept, and a NAK names the gap's first PSN and the one that ends it. */
INLINE struct answer selective_repeat(struct responder *qp, uint32_t id, uint32_t psn) {
  uint32_t expected = qp->expected_psn, highest = qp->highest_psn;
  if (!place(qp, id, psn))
    return (struct answer){0};
  if (psn == expected)
    qp->nak_sent = 0;
  if (!is_before(psn, highest)) {
    qp->highest_psn = (psn + 1) & PSN_MASK;
    return (struct answer){1, psn == highest ? 0 : SYNDROME_NAK, highest, psn};
  }
  if (psn == expected || qp->nak_sent)
    return (struct answer){1, psn == expected ? SYNDROME_ACK : 0, 0, 0};
  /* Gaps are resent in order. This one came while an earlier one is open, so that was lost again. */
  qp->nak_sent = 1;
  return (struct answer){1, SYNDROME_NAK, expected, expected + 1};
}

/* The frame whose packets are being received. One CPU runs the switch, one frame at a time. */
struct arrival {
  struct train train; /* a lone packet is a train of one */
  struct journey journey;
  int64_t at;
  int64_t spacing; /* that its packets would have had, with those of other flows between them */
  uint32_t qpn, psn, ends_message, has_journey, is_turned;
};

SHARED_ARRAY(arrivals, struct arrival);

INLINE uint16_t file_report(struct lab *lab, struct responder *qp, const struct arrival *arrival,
                            int64_t at) {
  uint16_t slot = lab->next_report++;
  struct report *report = element(&reports, slot);
  if (report && arrival->has_journey) {
    report->journey = arrival->journey;
    report->journey.sent_at += at - arrival->at;
    report->bytes = qp->bytes;
    report->marked_bytes = qp->marked_bytes;
  }
  return slot;
}

/* Take the nth packet of the arrival, and answer it. */
GLOBAL int receive_packet(struct __sk_buff *skb, uint32_t n) {
  struct lab *lab = element(&labs, 0);
  struct arrival *arrival = element(&arrivals, 0);
  struct port *nic = element(&ports, skb->ifindex - FIRST_IFINDEX);
  if (!lab || !arrival || !nic)
    return 0;
  const struct train *train = &arrival->train;
  uint32_t qpn = arrival->qpn, id = qpn - FIRST_QPN, psn = (arrival->psn + n) & PSN_MASK;
  struct responder *qp = element(&responders, id);
  if (!qp || !(train->aboard >> (n & 63) & 1))
    return 0;
  int64_t jitter = arrival->has_journey ? arrival->journey.jitter : 0;
  int64_t at = arrival->at + n * wire_time(train->full_bytes, nic->ps_per_kib);
  int64_t paced_at = arrival->at + n * wire_time(train->full_bytes, train->ps_per_kib);
  qp->data_until = max64(qp->data_until, paced_at + jitter);

  int is_tail = n + 1 == train->length, last = is_tail & arrival->ends_message;
  int marked = train->marked >> (n & 63) & 1;
  int64_t payload = is_tail ? train->last_payload : (uint32_t)train->full_bytes - DATA_OVERHEAD;
  int in_order = psn == qp->expected_psn, asks_ack = train->asks_ack >> (n & 63) & 1;
  struct answer answer = qp->recovery == GO_BACK_N      ? go_back_n(qp, psn)
                         : qp->recovery == OUT_OF_ORDER ? out_of_order(qp, id, psn, asks_ack)
                                                        : selective_repeat(qp, id, psn);
  qp->bytes += answer.is_new * payload;
  qp->marked_bytes += answer.is_new * marked * payload;
  qp->messages += answer.is_new * last;
  if (answer.is_new && last && (!qp->is_telling || is_before(qp->tell_psn, psn))) {
    qp->tell_psn = psn;
    qp->is_telling = 1;
  }
  if (in_order && qp->is_telling) {
    emit(lab, qp->data_until, EVENT_DELIVERED, id, qp->expected_psn, 0);
    qp->is_telling = !is_before(qp->tell_psn, qp->expected_psn);
  }
  if (!answer.syndrome && asks_ack && is_before(psn, qp->expected_psn))
    answer.syndrome = SYNDROME_ACK;
  int64_t spaced_at = max64(arrival->at + n * arrival->spacing, paced_at);
  int congested = marked && spaced_at >= qp->next_cnp_at;
  struct roce *frame = roce_of(skb);
  if (!frame || (!answer.syndrome && !congested))
    return 0;

  if (!arrival->is_turned)
    turn_around(frame, lab->control_tos);
  arrival->is_turned = 1;
  int64_t pump_posted_at = nic->posted_at; /* this may have interrupted the pump */
  nic->posted_at = at;
  nic->posted_latency = arrival->has_journey ? arrival->journey.latency : 0;
  nic->posted_jitter = arrival->has_journey ? qp->data_until - paced_at : 0;
  if (congested) {
    /* A law counts the periods in which CNPs come, so those of a train must not act in a bunch.
     * Each says by how many nanoseconds it is early. */
    qp->next_cnp_at = spaced_at + qp->cnp_gap;
    reply(skb, CNP_BYTES, CNP, qpn | BECN, 0, (uint64_t)max64(spaced_at - at, 0) / 1000, lab->next_report++);
  }
  if (answer.syndrome == SYNDROME_ACK) {
    answer.missing = qp->expected_psn - 1; /* an ACK names the last frame that came */
    answer.upto = qp->messages;
  }
  if (answer.syndrome)
    reply(skb, ACK_BYTES, ACKNOWLEDGE, qpn, answer.missing & PSN_MASK,
          answer.syndrome << 24 | (answer.upto & PSN_MASK), file_report(lab, qp, arrival, at));
  nic->posted_at = pump_posted_at;
  nic->posted_latency = nic->posted_jitter = 0;
  return 0;
}

GLOBAL int receive_train(struct __sk_buff *skb, uint32_t length) {
  for (uint32_t n = 0; n < LONGEST_TRAIN && n < length; n++)
    receive_packet(skb, n);
  return 0;
}

INLINE void receive_roce(struct __sk_buff *skb, struct lab *lab, struct journey *journey, int64_t at) {
  struct roce *frame = roce_of(skb);
  struct arrival *arrival = element(&arrivals, 0);
  if (!frame || !arrival)
    return;
  uint32_t qpn = NET32(frame->bth.qpn) & PSN_MASK, id = qpn - FIRST_QPN;
  uint32_t psn = NET32(frame->bth.psn) & PSN_MASK;
  uint16_t ip_id = NET16(frame->ip.id);
  uint8_t opcode = frame->bth.opcode;
  struct responder *qp = element(&responders, id);
  if (!qp)
    return;
  if (opcode == CNP || opcode == ACKNOWLEDGE) {
    uint32_t aeth = NET32(frame->aeth);
    qp->reply_until = max64(qp->reply_until, journey ? at + journey->jitter : at);
    if (opcode == CNP)
      emit(lab, qp->reply_until + aeth * 1000ll, EVENT_CNP, id, psn, 0);
    else if (aeth >> 24 == SYNDROME_NAK)
      emit(lab, qp->reply_until, EVENT_NAK, id, psn, aeth & PSN_MASK);
    else
      emit(lab, qp->reply_until, EVENT_ACK, id, psn, ip_id);
    return;
  }

  uint16_t behind = qp->last_ip_id - ip_id;
  if (behind && behind < REORDER_WINDOW && !qp->may_reorder)
    lab->reordered++;
  qp->last_ip_id = ip_id;

  arrival->at = at;
  arrival->qpn = qpn;
  arrival->psn = psn;
  arrival->ends_message = opcode == WRITE_LAST || opcode == WRITE_ONLY;
  arrival->is_turned = 0;
  if ((arrival->has_journey = !!journey))
    arrival->journey = *journey;
  int first = opcode == WRITE_FIRST || opcode == WRITE_ONLY;
  struct train_frame *train = train_of(skb);
  if (train) {
    arrival->train = train->train;
    int follows = !first && psn == qp->expected_psn && behind == UINT16_MAX;
    arrival->spacing = follows * ((uint64_t)max64(at - qp->train_at, 0) / arrival->train.length);
    qp->train_at = at;
    receive_train(skb, arrival->train.length);
    return;
  }
  arrival->train = (struct train){
      .aboard = 1,
      .marked = (frame->ip.tos & ECN_MASK) == ECN_MASK,
      .asks_ack = !!(NET32(frame->bth.psn) & ACK_REQUEST),
      .length = 1,
      .last_payload = skb->len - DATA_OVERHEAD - first * RETH_BYTES - (frame->bth.flags >> 4 & 3),
  };
  receive_packet(skb, 0);
}
