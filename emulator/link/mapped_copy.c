#include "emulator/link/mapped_copy.h"

#include "emulator/device/guarded.h"
#include "emulator/device/keys.h"
#include "emulator/device/views.h"

/* A shorter mapped part does not pay for a second call of the kernel. */
#define WORTH_SPLITTING (64U << 10)

/* A part of a piece, by its offsets there. */
struct part {
	uint64_t start, end;
};

/* Narrows @part to what @view has of the piece at @addr. */
static void narrow(struct part *part, const struct shca_view *view, uint64_t addr)
{
	uint64_t end = view ? view->addr + view->length : 0;

	part->end = shca_min(part->end, end > addr ? end - addr : 0);
	if (view && view->addr > addr)
		part->start = shca_max(part->start, view->addr - addr);
}

static const struct shca_view *view_of(const struct shca_remote_mover *remote,
				       const struct shca_process *owner,
				       const struct shca_payload *payload)
{
	struct shca_host *host = remote->host;

	if (payload->count != 1)
		return NULL;
	if (!payload->backing && host->views)
		shca_key_note_copy(host->fabric, payload->key, remote->packet->piece);
	return shca_view_of(host, remote->visitor, owner - host->fabric->process, payload->backing);
}

/*
 * The requester's side needs a view too, since its own address may have been unmapped, which the
 * kernel would report and a load would not survive.
 */
static enum shca_moved move(struct shca_mover *mover, const struct shca_process *owner,
			    const struct shca_payload *target, struct shca_cause *cause)
{
	struct shca_remote_mover *remote =
		shca_container_of(mover, struct shca_remote_mover, mover);
	const struct shca_payload *own = remote->payload;
	const struct shca_view *their_view = view_of(remote, owner, target), *own_view = NULL;
	uint64_t piece = remote->packet->piece, length;
	struct part part = { 0, piece };
	enum shca_moved moved = SHCA_MOVED;
	enum shca_guarded outcome;
	char *ours, *theirs;

	if (!their_view)
		return shca_remote_move(remote, owner, target, 0, piece, cause);
	theirs = target->iov[0].iov_base;
	ours = (char *)own->iov[0].iov_base + remote->packet->offset;
	narrow(&part, their_view, (uintptr_t)theirs);
	if (own->backing != SHCA_BACKING_INLINE) {
		own_view = view_of(remote, remote->host->self, own);
		narrow(&part, own_view, (uintptr_t)ours);
	}
	length = part.end > part.start ? part.end - part.start : 0;
	/* The last word must not be cut in two. */
	if (part.end < piece)
		length -= shca_min(length, sizeof(uint64_t));
	if (length < shca_min(piece, WORTH_SPLITTING))
		return shca_remote_move(remote, owner, target, 0, piece, cause);

	if (part.start)
		moved = shca_remote_move(remote, owner, target, 0, part.start, cause);
	if (moved != SHCA_MOVED)
		return moved;
	theirs = shca_view_at(their_view, (uintptr_t)theirs + part.start, length);
	if (own_view)
		ours = shca_view_at(own_view, (uintptr_t)ours + part.start, length);
	outcome = remote->packet->op == SHCA_OP_READ
			  ? shca_guarded_copy(remote->visitor, ours, theirs, length)
			  : shca_guarded_copy(remote->visitor, theirs, ours, length);
	if (outcome == SHCA_GUARDED_DISARMED)
		return SHCA_MOVE_CANCELLED;
	if (outcome == SHCA_GUARDED_DONE)
		part.start += length;
	if (part.start == piece)
		return SHCA_MOVED;
	return shca_remote_move(remote, owner, target, part.start, piece - part.start, cause);
}

static enum shca_moved apply(struct shca_mover *mover, const struct shca_process *owner,
			     const struct shca_payload *target, uint64_t *found)
{
	struct shca_remote_mover *remote =
		shca_container_of(mover, struct shca_remote_mover, mover);
	char *word = shca_view_at(view_of(remote, owner, target),
				  (uintptr_t)target->iov[0].iov_base, sizeof(uint64_t));

	switch (word ? shca_guarded_atomic(remote->visitor, word, remote->packet, found)
		     : SHCA_GUARDED_DECLINED) {
	case SHCA_GUARDED_DONE:
		return SHCA_MOVED;
	case SHCA_GUARDED_DISARMED:
		return SHCA_MOVE_CANCELLED;
	default:
		return SHCA_MOVE_REFUSED;
	}
}

void shca_mapped_mover_init(struct shca_remote_mover *remote, struct shca_host *host,
			    struct shca_visitor *visitor, const struct shca_packet *packet,
			    const struct shca_payload *payload)
{
	shca_remote_mover_init(remote, host, visitor, packet, payload);
	remote->mover.move = move;
	remote->mover.apply = apply;
}
