# A card with small limits and no optional feature.
softhca_profile: 1
name: poor
base: infinipath
max_qp_wr: 100
max_sge: 4
max_sge_rd: 2
max_pd: 3
max_mr_size: 0x1000000
max_srq: 0
atomic_cap: ATOMIC_NONE
uc: no
multicast: no
