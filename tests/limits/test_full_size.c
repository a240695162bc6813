/* One process makes as many objects as docs/limits.md says. That takes about 1.5 GB. */
#include "tests/lib/fixture.h"

/* Numbers and keys are given out in blocks, of which one or two are kept back. */
#define QUEUES 262080
#define KEYS 1048448

/* Makes objects until that is refused, and returns how many. Closing the device destroys them. */
static uint32_t fill(struct shca_end *end, bool regions)
{
	struct ibv_qp_init_attr init = { .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	uint32_t count = 0;

	while (regions ? !!ibv_reg_mr(end->pd, end->buffer, 1, 0) : !!ibv_create_qp(end->pd, &init))
		count++;
	assert_int_equal(errno, ENOMEM);
	return count;
}

/* The fixture is to destroy nothing but the context. */
static void open_for_filling(struct shca_fixture *f, struct shca_end *end)
{
	shca_open_device(end);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = ibv_create_cq(end->context, 1, NULL, NULL, 0);
	end->buffer = shca_map(f, SHCA_PAGE);
	assert_true(end->pd && end->cq);
}

static void a_context_holds_max_qp_and_the_fabric_nearly_twice_that(struct shca_fixture *f)
{
	open_for_filling(f, &f->a);
	open_for_filling(f, &f->b);
	assert_int_equal(fill(&f->a, false), 131072);
	shca_expect_cause(f, "max_qp is 131072");
	assert_int_equal(fill(&f->b, false), QUEUES - 131072 - 2);
	shca_expect_cause(f, "no number left");
}

static void a_context_holds_max_mr_and_the_fabric_nearly_twice_that(struct shca_fixture *f)
{
	open_for_filling(f, &f->a);
	open_for_filling(f, &f->b);
	assert_int_equal(fill(&f->a, true), 524288);
	shca_expect_cause(f, "max_mr is 524288");
	assert_int_equal(fill(&f->b, true), KEYS - 524288);
	shca_expect_cause(f, "no key left");
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_context_holds_max_qp_and_the_fabric_nearly_twice_that),
	SHCA_TEST(a_context_holds_max_mr_and_the_fabric_nearly_twice_that),
};

SHCA_MAIN(tests)
