/* The receiving side of RoCEv2: the sequence check, ACK, NAK and CNP. */
#pragma once
#include "maps.bpf.h"

/* IP identifiers count a queue pair's frames. A longer step back is a wrap, not a reordering. */
#define REORDER_WINDOW 1024

INLINE struct roce *roce_of(struct __sk_buff *skb) {
  struct roce *frame = (void *)(long)skb->data;
  return (void *)(frame + 1) <= (void *)(long)skb->data_end ? frame : 0;
}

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
                  uint32_t psn, uint32_t aeth) {
  /* Cutting first and growing afterwards leaves zeros in the rest. */
  if (bpf_skb_change_tail(skb, sizeof(struct roce), 0) || bpf_skb_change_tail(skb, bytes, 0))
    return;
  struct roce *frame = roce_of(skb);
  if (!frame)
    return;
  frame->bth.opcode = opcode;
  frame->bth.flags = 0;
  frame->bth.qpn = NET32(qpn);
  frame->bth.psn = NET32(psn);
  frame->aeth = NET32(aeth);
  set_lengths(frame, bytes);
  bpf_clone_redirect(skb, skb->ifindex, 0);
}

INLINE void receive_roce(struct __sk_buff *skb, struct lab *lab, struct port *nic,
                         struct roce *frame, int64_t at) {
  uint32_t qpn = NET32(frame->bth.qpn) & PSN_MASK, id = qpn - FIRST_QPN;
  uint32_t psn = NET32(frame->bth.psn) & PSN_MASK;
  uint8_t opcode = frame->bth.opcode;
  struct responder *qp = element(&responders, id);
  if (!qp)
    return;
  if (opcode == CNP || opcode == ACKNOWLEDGE) {
    int refused = NET32(frame->aeth) >> 24 == SYNDROME_NAK;
    emit(lab, at, opcode == CNP ? EVENT_CNP : refused ? EVENT_NAK : EVENT_ACK, id, psn);
    return;
  }

  uint16_t ip_id = NET16(frame->ip.id), behind = qp->last_ip_id - ip_id;
  if (behind && behind < REORDER_WINDOW)
    lab->reordered++;
  qp->last_ip_id = ip_id;

  uint32_t syndrome = NET32(frame->bth.psn) & ACK_REQUEST ? SYNDROME_ACK : 0;
  uint32_t ahead = (psn - qp->expected_psn) & PSN_MASK;
  if (!ahead) {
    int first = opcode == WRITE_FIRST || opcode == WRITE_ONLY;
    qp->bytes += skb->len - DATA_OVERHEAD - (first ? RETH_BYTES : 0) - (frame->bth.flags >> 4 & 3);
    qp->expected_psn = (psn + 1) & PSN_MASK;
    qp->nak_sent = 0;
    if (opcode == WRITE_LAST || opcode == WRITE_ONLY) {
      qp->messages++;
      emit(lab, at, EVENT_DELIVERED, id, psn);
    }
  } else if (ahead < PSN_HALF) {
    /* One NAK for each gap. If the resent frame is lost too, only the timeout helps. */
    syndrome = qp->nak_sent ? 0 : SYNDROME_NAK;
    qp->nak_sent = 1;
  }
  int congested = (frame->ip.tos & ECN_MASK) == ECN_MASK && at >= qp->next_cnp_at;
  if (!syndrome && !congested)
    return;

  turn_around(frame, lab->control_tos);
  int64_t pump_posted_at = nic->posted_at; /* this may have interrupted the pump */
  nic->posted_at = at;
  if (congested) {
    qp->next_cnp_at = at + qp->cnp_gap;
    reply(skb, CNP_BYTES, CNP, qpn | BECN, 0, 0);
  }
  /* An ACK names the last frame that came, a NAK the first that is missing. */
  uint32_t named = (qp->expected_psn - (syndrome == SYNDROME_ACK)) & PSN_MASK;
  if (syndrome)
    reply(skb, ACK_BYTES, ACKNOWLEDGE, qpn, named, syndrome << 24 | (qp->messages & PSN_MASK));
  nic->posted_at = pump_posted_at;
}
