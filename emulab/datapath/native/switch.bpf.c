/* The eBPF switch: the three places where a packet meets it, and the flow cache. */
#include "queues.bpf.h"
#include "responder.bpf.h"

#define IPV4_PLAIN 0x45 /* version 4, no options */

/* The headers up to the transport's ports, or nothing if this is not IPv4. */
INLINE struct roce *ipv4_of(struct __sk_buff *skb) {
  struct roce *frame = (void *)(long)skb->data;
  if ((void *)&frame->bth > (void *)(long)skb->data_end)
    return 0;
  return frame->eth.type == NET16(ETHERTYPE_IPV4) && frame->ip.version == IPV4_PLAIN ? frame : 0;
}

/* A packet socket leaves the headers of a frame larger than a page outside the linear part. */
INLINE void pull_headers(struct __sk_buff *skb) {
  if (!roce_of(skb))
    bpf_skb_pull_data(skb, min64(skb->len, sizeof(struct roce)));
}

INLINE int is_link_control(struct __sk_buff *skb) {
  return skb->protocol == NET16(ETHERTYPE_PFC) || skb->protocol == NET16(ETHERTYPE_KICK);
}

INLINE void read_key(struct __sk_buff *skb, struct flow_key *key) {
  struct roce *frame = ipv4_of(skb);
  if (!frame)
    return;
  key->src = frame->ip.src;
  key->dst = frame->ip.dst;
  key->protocol = frame->ip.protocol;
  key->dscp = frame->ip.tos >> 2;
  if (key->protocol == PROTOCOL_UDP || key->protocol == PROTOCOL_TCP) {
    key->src_port = frame->udp.src;
    key->dst_port = frame->udp.dst;
  }
}

/* A key that finds one packet again after Open vSwitch, which may have changed its DSCP. */
INLINE void make_ticket_key(struct __sk_buff *skb, const struct port *port, struct flow_key *key) {
  struct roce *frame = ipv4_of(skb);
  key->port = port->first;
  key->dscp = 0;
  key->ip_id = frame ? frame->ip.id : 0;
}

INLINE int switch_packet(struct __sk_buff *skb, struct lab *lab, struct port *in, int64_t at) {
  uint32_t in_id = skb->ifindex - FIRST_IFINDEX;
  struct flow_key key = {.port = in_id};
  read_key(skb, &key);
  struct flow_entry *entry = bpf_map_lookup_elem(&cache, &key);
  if (entry && entry->action == FLOW_FORWARD)
    return forward(skb, lab, in_id, entry->port, entry->queue, at);
  if (entry && entry->action == FLOW_DROP) {
    in->rule_drops++;
    return TC_ACT_SHOT;
  }
  struct ticket ticket = {at, in_id, entry ? entry->queue : 0};
  make_ticket_key(skb, in, &key);
  bpf_map_update_elem(&tickets, &key, &ticket, BPF_ANY);
  ADD(lab->slow_sent, 1);
  lab->slow_sent_wall_ns = bpf_ktime_get_ns();
  return bpf_redirect(in->representor, 0);
}

/* Ingress of every veth. It runs as the peer's queue lets the packet go. */
SECTION("classifier") int port_ingress(struct __sk_buff *skb) {
  struct lab *lab = element(&labs, 0);
  struct port *port = element(&ports, skb->ifindex - FIRST_IFINDEX);
  if (!lab || !port || is_link_control(skb))
    return TC_ACT_SHOT;
  struct port *from = element(&ports, port->peer);
  if (!from)
    return TC_ACT_SHOT;

  uint32_t index = skb->tc_index & (QUEUES - 1);
  int64_t at = dequeue(lab, from, index, skb->len, clock_now(lab));
  if (!from->is_nic) {
    release(skb, lab, from, index, at);
    struct roce *frame = ipv4_of(skb);
    if (frame)
      mark(from, index, &frame->ip);
  }
  if (!port->is_nic)
    return switch_packet(skb, lab, port, at);

  lab->delivered++;
  struct roce *frame = roce_of(skb);
  if (!frame || frame->eth.type != NET16(ETHERTYPE_IPV4) || frame->ip.protocol != PROTOCOL_UDP ||
      frame->udp.dst != NET16(ROCE_PORT))
    return TC_ACT_OK;
  receive_roce(skb, lab, port, frame, at);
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
  struct roce *frame = ipv4_of(skb);
  uint32_t index = lab->nic_queue[frame ? frame->ip.tos >> 2 : 0];
  enqueue(skb, lab, nic, index, 0, nic->posted_at ? nic->posted_at : clock_now(lab));
  ADD(lab->sent, 1);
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
  read_key(skb, &key);
  make_ticket_key(skb, out, &key);
  struct ticket ticket = {clock_now(lab), *out_id, 0};
  struct ticket *kept = bpf_map_lookup_elem(&tickets, &key);
  if (kept) {
    ticket = *kept;
    bpf_map_delete_elem(&tickets, &key);
  }
  ADD(lab->slow_returned, 1);
  return forward(skb, lab, ticket.port, *out_id, ticket.queue, ticket.at);
}

char licence[] SECTION("license") = "Dual MIT/GPL";
