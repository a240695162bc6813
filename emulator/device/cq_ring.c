#include "emulator/device/cq_ring.h"

#define ONE_LAP (1ULL << SHCA_TOKEN_BITS)

/* The first entry that was not filled when it was looked at. */
struct vacancy {
	struct shca_cq_ring *ring;
	uint64_t ticket;
	uint64_t stale; /* what it holds from the lap before */
};

/*
 * Searches from @ticket, which was read before the CQ's current ring is. Returns false if a ring
 * cannot be mapped.
 */
static bool find_vacancy(struct shca_host *host, struct shca_shared_cq *cq, uint64_t ticket,
			 struct vacancy *vacancy)
{
	for (;;) {
		shca_ref ref = shca_load_acquire(&cq->ring);
		struct shca_cq_ring *ring = shca_heap_at(&host->heap, ref);
		uint64_t word, tag;

		if (!ring)
			return false;
		ticket = shca_max(ticket, ring->first_ticket);
		shca_prefetch_to_write(shca_ring_entry(ring, ticket));
		word = shca_load_acquire(shca_ring_entry(ring, ticket));
		tag = shca_ring_tag(ring, ticket);
		if ((word & ~SHCA_TOKEN_MASK) == tag - ONE_LAP) {
			*vacancy = (struct vacancy){ ring, ticket, word };
			return true;
		}
		if ((word & ~SHCA_TOKEN_MASK) != tag)
			ticket = shca_max(ticket + 1,
					  shca_load_acquire(&cq->head)); /* laps behind */
		else if (shca_token_kind(word) != SHCA_TOKEN_SEAL)
			ticket++;
		else /* The owner may have been stopped before it could do this. */
			atomic_compare_exchange_strong(&cq->ring, &ref, atomic_load(&ring->next));
	}
}

static bool fill(struct vacancy *vacancy, uint64_t token)
{
	return atomic_compare_exchange_strong(
		shca_ring_entry(vacancy->ring, vacancy->ticket), &vacancy->stale,
		shca_ring_tag(vacancy->ring, vacancy->ticket) | token);
}

/* Reads the owner's cache line only when the CQ seems full. */
static bool has_room(struct shca_shared_cq *cq, uint64_t ticket)
{
	uint64_t head;

	if ((int64_t)(ticket - shca_load_acquire(&cq->head_seen)) <
	    shca_load_relaxed(&cq->capacity))
		return true;
	head = shca_load_acquire(&cq->head);
	shca_store_release(&cq->head_seen, head);
	return (int64_t)(ticket - head) < atomic_load(&cq->capacity);
}

static void fire(struct shca_host *host, struct shca_object *cq, bool urgent)
{
	uint32_t armed = atomic_load(&cq->cq.armed);

	/* FIRED is reported again, in case whoever fired it was stopped before it could. */
	do {
		if (armed == SHCA_CQ_IDLE || (armed == SHCA_CQ_ARMED_SOLICITED && !urgent))
			return;
	} while (!atomic_compare_exchange_weak(&cq->cq.armed, &armed, SHCA_CQ_FIRED));
	shca_notify(host, cq, SHCA_PENDING_COMPLETION);
}

SHCA_FLAT const void *shca_cq_push(struct shca_host *host, struct shca_object *cq, uint64_t token,
				   bool urgent)
{
	struct vacancy vacancy = { .ticket = shca_load_acquire(&cq->cq.tail) };

	do {
		if (shca_load_relaxed(&cq->cq.overrun) ||
		    !find_vacancy(host, &cq->cq, vacancy.ticket, &vacancy) ||
		    !has_room(&cq->cq, vacancy.ticket)) {
			atomic_store(&cq->cq.overrun, 1);
			shca_notify(host, cq, SHCA_PENDING_OVERRUN);
			return NULL;
		}
	} while (!fill(&vacancy, token));
	shca_store_release(&cq->cq.tail, vacancy.ticket + 1);
	fire(host, cq, urgent);
	shca_rouse(host, &host->fabric->process[cq->owner % SHCA_MAX_PROCESSES]);
	return shca_ring_entry(vacancy.ring, vacancy.ticket + 1);
}

void shca_cq_seal(struct shca_host *host, struct shca_object *cq, struct shca_block next)
{
	struct shca_cq_ring *ring = shca_heap_at(&host->heap, next.ref);
	struct vacancy vacancy = { .ticket = shca_load_acquire(&cq->cq.tail) };

	/* A ring has more entries than the CQ's capacity, so there is always room for the seal. */
	while (find_vacancy(host, &cq->cq, vacancy.ticket, &vacancy)) {
		ring->first_ticket = vacancy.ticket;
		atomic_store(&vacancy.ring->next, next.ref);
		if (fill(&vacancy, shca_token(SHCA_TOKEN_SEAL, 0, 0)))
			break;
	}
	atomic_store(&cq->cq.ring, next.ref);
}
