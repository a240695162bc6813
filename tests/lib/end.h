/*
 * One end of a connection: a QP with all that it needs, and ways to post and to wait.
 *
 * Ownership: the end's fixture owns every object in it.
 * Threads:   as for the fixture. Every function here fails the test instead of returning an error.
 */
#ifndef SHCA_TESTS_END_H
#define SHCA_TESTS_END_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define SHCA_QKEY 0x11223344
#define SHCA_GRH 40
#define SHCA_REMOTE_RIGHTS                                                                         \
	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define SHCA_ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | SHCA_REMOTE_RIGHTS)

/* What mlx5 puts into vendor_err. */
enum shca_syndrome {
	SHCA_ANY_SYNDROME = 0,
	SHCA_SYNDROME_UNWRITABLE = 0x33,
	SHCA_SYNDROME_BAD_LKEY = 0x52,
	SHCA_SYNDROME_PAST_REGION = 0x53,
	SHCA_SYNDROME_RETRY = 0x81,
	SHCA_SYNDROME_RNR = 0x87,
	SHCA_SYNDROME_ACCESS = 0x88,
	SHCA_SYNDROME_INVALID = 0x8a,
	SHCA_SYNDROME_FLUSH = 0xf5,
};

/* How an end is to be made. It starts with values that work, and a test changes what it is about.
 */
struct shca_setup {
	int device;
	size_t buffer_size;
	int cqe;
	bool with_channel;
	bool with_srq;
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	bool signal_all;
	uint64_t send_ops;	 /* if not 0, the QP is made for ibv_wr_*() */
	bool global;		 /* use a GRH on InfiniBand too */
	struct ibv_qp_attr attr; /* timers, depths, MTU, rights and keys */
};

/* What a peer needs to know. */
struct shca_address {
	union ibv_gid gid;
	uint16_t lid;
	uint32_t qpn;
	uint32_t psn;
	uint32_t srqn;
	uint32_t rkey;
	uint64_t buffer;
};

struct shca_end {
	struct shca_fixture *fixture;
	struct shca_setup setup;

	struct ibv_context *context;
	struct ibv_port_attr port;
	int gid_index;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq; /* for sends and receives */
	struct ibv_srq *srq;
	uint8_t *buffer;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	struct ibv_ah *ah;

	struct shca_address self;
	struct shca_address peer;
	struct ibv_send_wr wr; /* see shca_prepare() */
	struct ibv_sge sge;
};

/* ---- Making ends. Each step takes those before it, and keeps an object that is there. ---- */

void shca_init_end(struct shca_end *end, struct shca_fixture *f);
/* The device and a PD. */
void shca_open_device(struct shca_end *end);
/* The CQ, the SRQ and the registered buffer. */
void shca_open_queues(struct shca_end *end);
/* The QP, in RESET. */
void shca_open_end(struct shca_end *end);

/* Returns a new end with a QP of its own that shares all else with @end. */
struct shca_end *shca_sibling(const struct shca_end *end);

/* Registers memory in @end's PD. */
struct ibv_mr *shca_register(struct shca_end *end, void *addr, size_t length, unsigned int access);

/* ---- Connecting them ---- */

/* The path from @end to end->peer. */
struct ibv_ah_attr shca_path(const struct shca_end *end);
/* Fills in @attr for the usual move to INIT, RTR or RTS. Returns the least mask that it needs. */
int shca_plan_move(const struct shca_end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr);
/* Makes one move, to any state. */
void shca_move(struct shca_end *end, enum ibv_qp_state state);
/* Moves from RESET up to @state, which is RTS at most, towards end->peer. */
void shca_bring_up(struct shca_end *end, enum ibv_qp_state state);
/* Opens both, and sets the `peer` of each. */
void shca_introduce(struct shca_end *a, struct shca_end *b);
/* Introduces them and brings both to RTS. */
void shca_connect(struct shca_end *a, struct shca_end *b);
/* Connects f->a and f->b as QPs of @type. */
void shca_pair(struct shca_fixture *f, enum ibv_qp_type type);
/* Makes @end give up on a silent peer after about 25 ms. Call it before connecting. */
void shca_make_impatient(struct shca_end *end);

/* ---- Work ---- */

/*
 * Sets end->wr and end->sge to a signalled request with the next wr_id, from the start of this
 * end's buffer to the start of the peer's. The test may change both before it posts them.
 */
struct ibv_send_wr *shca_prepare(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length);
/* Posts end->wr. */
void shca_post(struct shca_end *end);
/* Returns what ibv_post_send() does, and checks that bad_wr is set if that is an error. */
int shca_try_post(struct shca_end *end);
/* Prepares and posts. */
void shca_submit(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length);
/* Posts end->wr and waits for its success. */
struct ibv_wc shca_complete(struct shca_end *end);
/* Prepares, posts and waits for success. */
struct ibv_wc shca_perform(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length);

/* Posts to the SRQ if there is one. Returns what the verb does, and checks bad_wr likewise. */
int shca_try_recv(struct shca_end *end, uint64_t wr_id, struct ibv_sge *sge, int num_sge);
/* Posts a part of the buffer, with @offset as the wr_id. */
void shca_post_recv(struct shca_end *end, size_t offset, uint32_t length);

/* Sends a message from the start of one buffer to the start of the other, and checks it. */
void shca_assert_delivers(struct shca_end *from, struct shca_end *to);

/* ---- Waiting ---- */

struct ibv_wc shca_poll(struct ibv_cq *cq);
/* The next completion has @status. */
struct ibv_wc shca_expect(struct shca_end *end, enum ibv_wc_status status);
/*
 * The next completion says that end->wr failed with @status, and with @vendor_err unless that is 0.
 * The QP must then be in error: all of it if it is reliable, and otherwise its send queue.
 */
void shca_expect_failure(struct shca_end *end, enum ibv_wc_status status, uint32_t vendor_err);
/* No completion comes for a short while. */
void shca_expect_nothing(struct shca_end *end);
void shca_expect_state(struct shca_end *end, enum ibv_qp_state state);
/* The next asynchronous event is @type, about the QP, CQ or SRQ @element. Acknowledges it. */
void shca_expect_event(struct shca_end *end, enum ibv_event_type type, const void *element);
/* @a's request has failed with REM_ACCESS_ERR, @b has had its event, and both are in error. */
void shca_expect_access_error(struct shca_end *a, struct shca_end *b);
/* Likewise, with REM_INV_REQ_ERR. */
void shca_expect_invalid_request(struct shca_end *a, struct shca_end *b);
/* Whether @fd becomes readable: within the deadline if @patient, or else within a short while. */
bool shca_readable(int fd, bool patient);

#endif
