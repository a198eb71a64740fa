title: Route nine flows so that none collide
number: 4

may_change:
  jobs.shuffle.flows.*.via: any
trials:
  first_hash: {seed: 1}
  second_hash: {seed: 2}

goals:
  - goal: The chance that a leaf's three flows take three different spines
    answer: no_collision
    figure: 3 * 2 * 1 / (3 * 3 * 3)
    within: 5%
    otherwise: Each flow picks by itself. Count all the outcomes, then those with no spine twice.
  - goal: The slowest flow's time, over its time alone
    figure: max(first_hash.jobs.shuffle.flows.slowdown, second_hash.jobs.shuffle.flows.slowdown)
    at_most: 1.3
    otherwise: >
      Two flows still share a link. They can meet on the way down to a leaf as well as on the way
      up, and a flow that is not pinned moves with the hash.
