/* The eBPF switch: the three places where a packet meets it, and the flow cache. */
#include "admission.bpf.h"
#include "balancing.bpf.h"
#include "links.bpf.h"
#include "responder.bpf.h"

INLINE int switch_packet(struct __sk_buff *skb, struct lab *lab, struct port *in,
                         struct cargo *cargo, int64_t at) {
  uint32_t in_id = skb->ifindex - FIRST_IFINDEX;
  struct flow_key key = {.port = in_id, .detail = vlan_of(skb)};
  read_key(skb, &key);
  struct flow_entry *entry = bpf_map_lookup_elem(&cache, &key);
  if (entry && entry->action == FLOW_FORWARD)
    return forward(skb, in_id, pick_port(entry, in, at), entry->queue, at);
  if (entry && entry->action == FLOW_DROP) {
    in->rule_drops += cargo->packets;
    return TC_ACT_SHOT;
  }
  if (!entry && key.protocol)
    bpf_map_update_elem(&misses, &key, &in_id, BPF_ANY);
  struct ticket ticket = {at, in_id, entry ? entry->queue : 0, 0, 0};
  read_packet_key(skb, in->first, &key);
  bpf_map_update_elem(&tickets, &key, &ticket, BPF_ANY);
  lab->slow_sent_wall_ns = bpf_ktime_get_ns();
  ADD(lab->slow_sent, cargo->packets);
  return bpf_redirect(in->representor, 0);
}

/* Settle the accounts of a frame that a port has let go. Return when it starts on the wire. */
GLOBAL int64_t leave(struct __sk_buff *skb, uint32_t from_id) {
  struct lab *lab = element(&labs, 0);
  struct port *from = element(&ports, from_id);
  if (!lab || !from)
    return 0;
  uint32_t index = skb->tc_index & (QUEUES - 1);
  struct cargo cargo = cargo_of(skb);
  int64_t at = dequeue(lab, from, index, &cargo, clock_now(lab));
  leave_tc(skb, from);
  spend(lab, from, from_id, skb->len);
  if (!from->is_nic) {
    release(skb, from_id, cargo.bytes, at);
    mark(skb, from, from_id, index);
  }
  return at;
}

/* A flooded frame reaches NICs that it is not meant for. A NIC's address ends in its port's id. */
INLINE int is_for_another(struct __sk_buff *skb) {
  struct roce *frame = ipv4_of(skb);
  if (!frame || frame->eth.dst[0] & 1)
    return 0;
  uint32_t id = frame->eth.dst[3] << 16 | frame->eth.dst[4] << 8 | frame->eth.dst[5];
  return id != skb->ifindex - FIRST_IFINDEX;
}

/* Ingress of every veth. It runs as the peer's queue lets the packet go. */
SECTION("classifier") int port_ingress(struct __sk_buff *skb) {
  struct lab *lab = element(&labs, 0);
  struct port *port = element(&ports, skb->ifindex - FIRST_IFINDEX);
  if (!lab || !port)
    return TC_ACT_SHOT;
  struct port *from = element(&ports, port->peer);
  if (!from)
    return TC_ACT_SHOT;
  if (is_link_control(skb)) {
    if (skb->protocol == NET16(ETHERTYPE_KICK))
      spend(lab, from, port->peer, skb->len);
    else if (from->tapped)
      emit_frame(skb, lab, from->posted_at ? from->posted_at : lab->seen, EVENT_CAPTURED, port->peer);
    return TC_ACT_SHOT;
  }

  uint32_t index = skb->tc_index & (QUEUES - 1);
  int64_t at = leave(skb, port->peer);
  struct cargo cargo = cargo_of(skb);
  if (queue_of(from, index)->discards) {
    queue_of(from, index)->watchdog_drops += cargo.packets;
    return TC_ACT_SHOT;
  }
  int roce = is_roce(skb);
  struct flow_key key = {0};
  struct journey *journey = 0;
  if (!roce || lab->track_roce) {
    read_packet_key(skb, 0, &key);
    journey = bpf_map_lookup_elem(&journeys, &key);
  }
  if (!roce)
    from->kernel_until = at + lab->slack;
  if (from->tapped)
    emit_frame(skb, lab, delayed(journey, at), EVENT_CAPTURED, port->peer);
  if (port->most_frame && cargo.first_bytes > port->most_frame + has_vlan(skb) * VLAN_BYTES) {
    from->link_drops += cargo.packets;
    return TC_ACT_SHOT;
  }
  cross(skb, from, port->peer, &cargo);
  if (!cargo.packets)
    return TC_ACT_SHOT;
  if (journey)
    travel(journey, from, port->peer, index, cargo.first_bytes, at);
  if (!port->is_nic)
    return switch_packet(skb, lab, port, &cargo, at);

  lab->delivered += cargo.packets;
  if (is_for_another(skb))
    return TC_ACT_SHOT;
  if (roce)
    receive_roce(skb, lab, journey, at);
  else
    emit_frame(skb, lab, delayed(journey, at), EVENT_HELD, skb->ifindex - FIRST_IFINDEX);
  if (journey)
    bpf_map_delete_elem(&journeys, &key);
  return TC_ACT_SHOT;
}

/* Egress of a NIC: picks the queue by DSCP. */
SECTION("classifier") int nic_egress(struct __sk_buff *skb) {
  struct lab *lab = element(&labs, 0);
  struct port *nic = element(&ports, skb->ifindex - FIRST_IFINDEX);
  if (!lab || !nic)
    return TC_ACT_SHOT;
  if (is_link_control(skb)) {
    skb->priority = HTB_ROOT;
    return TC_ACT_UNSPEC;
  }
  pull_headers(skb);
  int roce = is_roce(skb);
  if (!roce && lab->halted)
    return TC_ACT_SHOT;
  int64_t at = nic->posted_at ? nic->posted_at : clock_now(lab);
  if (!roce || lab->track_roce)
    begin_journey(skb, nic, at);
  struct roce *frame = ipv4_of(skb);
  uint32_t index = lab->nic_queue[frame ? frame->ip.tos >> 2 : 0];
  uint16_t vlan = frame ? lab->vlan[NET32(frame->ip.src) >> 12 & (SUBNETS - 1)] : 0;
  if (vlan && !has_vlan(skb))
    bpf_skb_vlan_push(skb, NET16(ETHERTYPE_VLAN), vlan);
  struct cargo cargo = cargo_of(skb);
  enqueue(skb, lab, nic, index, 0, &cargo, at);
  ADD(lab->sent, cargo.packets);
  return TC_ACT_UNSPEC; /* TC_ACT_OK would overwrite tc_index */
}

/* Ingress of a representor: what Open vSwitch sends enters the port's queues. */
SECTION("classifier") int representor_ingress(struct __sk_buff *skb) {
  struct lab *lab = element(&labs, 0);
  uint32_t *out_id = element(&representors, skb->ifindex);
  if (!lab || !out_id)
    return TC_ACT_SHOT;
  struct port *out = element(&ports, *out_id);
  if (!out)
    return TC_ACT_SHOT;
  pull_headers(skb);
  struct flow_key key = {0};
  read_packet_key(skb, out->first, &key);
  struct ticket ticket = {clock_now(lab), *out_id, 0, 1, 0};
  struct ticket *kept = bpf_map_lookup_elem(&tickets, &key);
  if (kept && (key.protocol || !kept->is_used)) { /* all that is not IP has the same key */
    ticket = *kept;
    kept->is_used = 1;
  }
  /* A further copy of a flooded frame is a new packet, as is one that the controller made. */
  struct cargo cargo = cargo_of(skb);
  if (ticket.is_used)
    ADD(lab->sent, cargo.packets);
  else
    ADD(lab->slow_returned, cargo.packets);
  return forward(skb, ticket.port, *out_id, ticket.queue, ticket.at);
}

char licence[] SECTION("license") = "Dual MIT/GPL";
