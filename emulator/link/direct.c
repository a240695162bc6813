#include "emulator/link/direct.h"

#include "emulator/device/cause.h"
#include "emulator/device/visit.h"
#include "emulator/link/mapped_copy.h"

/* A receipt is one of these, and a PSN. */
#define AWAITED (1U << 30)
#define SIGNED (1U << 31)

static struct shca_shared_qp *sender_of(struct shca_host *host, const struct shca_packet *packet)
{
	return &host->fabric->object[shca_object_index(packet->src_qpn)].qp;
}

/*
 * Only the owner can do an atomic on memory that is not mapped. The requester leaves the packet in
 * the target QP, and summons the owner, who runs it and resumes the requester. That then sends the
 * packet again, and gets the result as any repeated atomic does. So a lost summons is made good by
 * the QP's ordinary retries. The target may be gone by then, so it also leaves a receipt with the
 * requester.
 */
static void forward(struct shca_host *host, const struct shca_packet *packet,
		    struct shca_answer *answer)
{
	struct shca_object *target = &host->fabric->object[shca_object_index(packet->dest_qpn)];
	uint32_t writing = shca_load_relaxed(&target->qp.mail_version) | 1;
	uint32_t none = 0;

	atomic_compare_exchange_strong(&sender_of(host, packet)->receipt, &none,
				       AWAITED | packet->psn);
	atomic_store(&target->qp.mail_version, writing);
	target->qp.mail = *packet;
	atomic_store(&target->qp.mail_version, writing + 1);
	atomic_store(&target->qp.mail_for, answer->owner);
	shca_summon(host, answer->owner, target);

	answer->kind = SHCA_ANSWER_BLOCKED;
	shca_cause_set(&answer->cause,
		       "a thread of %s has to execute it, but that process is not running. Is it "
		       "stopped?",
		       SHCA_WHO(host->fabric, answer->owner));
}

static bool take_mail(struct shca_host *host, struct shca_object *object,
		      struct shca_packet *packet)
{
	uint32_t addressee = host->index;
	uint32_t version;

	if (!atomic_load(&object->number) || object->kind != SHCA_OBJECT_QP ||
	    !atomic_compare_exchange_strong(&object->qp.mail_for, &addressee, 0))
		return false;
	version = atomic_load(&object->qp.mail_version);
	*packet = object->qp.mail;
	atomic_thread_fence(memory_order_acquire);
	/* If it was being rewritten, its writer will summon this process again. */
	return version % 2 == 0 && atomic_load(&object->qp.mail_version) == version &&
	       shca_op_is_atomic(packet->op) && packet->op < SHCA_OPS;
}

/* In the visit that ran the request, which the target sees out before it destroys or exits. */
static void sign_receipt(struct shca_host *host, struct shca_visitor *visitor,
			 const struct shca_packet *packet, const struct shca_answer *answer)
{
	struct shca_object *requester =
		shca_visit_enter(host, visitor, SHCA_VISIT_QP, packet->src_qpn);
	bool executed = answer->kind == SHCA_ANSWER_RESPONSE;
	uint32_t awaited = AWAITED | packet->psn;

	if (!requester || atomic_load(&requester->qp.receipt) != awaited ||
	    (!executed && answer->kind != SHCA_ANSWER_NAK))
		return;
	requester->qp.receipt_outcome = executed ? SHCA_OK : answer->outcome;
	requester->qp.receipt_value = executed ? answer->value : 0;
	atomic_compare_exchange_strong(&requester->qp.receipt, &awaited, SIGNED | packet->psn);
}

static void redeem_receipt(struct shca_host *host, const struct shca_packet *packet,
			   struct shca_answer *answer)
{
	struct shca_shared_qp *qp = sender_of(host, packet);

	if (answer->kind == SHCA_ANSWER_SILENCE && !answer->injected &&
	    atomic_load(&qp->receipt) == (SIGNED | packet->psn)) {
		answer->psn = packet->psn;
		answer->value = qp->receipt_value;
		answer->outcome = qp->receipt_outcome;
		answer->kind = answer->outcome == SHCA_OK ? SHCA_ANSWER_RESPONSE : SHCA_ANSWER_NAK;
		shca_cause_set(&answer->cause,
			       "QP %#x refused it, and has gone since. Its owner has the cause.",
			       packet->dest_qpn);
	}
	if (answer->kind == SHCA_ANSWER_RESPONSE || answer->kind == SHCA_ANSWER_NAK)
		atomic_store(&qp->receipt, 0);
}

void shca_direct_attend(struct shca_host *host, struct shca_object *object)
{
	struct shca_remote_mover remote;
	struct shca_visitor *visitor;
	struct shca_object *requester;
	struct shca_packet packet;
	struct shca_answer answer;
	uint8_t hint = 0;

	if (!take_mail(host, object, &packet))
		return;
	visitor = shca_visit_begin(host, &hint);
	shca_remote_mover_init(&remote, host, visitor, &packet, NULL);
	remote.mover.forwarded = true;
	shca_respond(host, visitor, packet.dest_qpn, &packet, &remote.mover, &answer);
	sign_receipt(host, visitor, &packet, &answer);
	shca_visit_end(visitor);
	requester = shca_object_find(host->fabric, packet.src_qpn);
	if (requester)
		shca_notify(host, requester, SHCA_PENDING_RESUME);
}

void shca_direct_transmit(struct shca_host *host, struct shca_visitor *visitor, uint32_t qpn,
			  struct shca_packet *packet, const struct shca_payload *payload,
			  struct shca_answer *answer)
{
	struct shca_remote_mover remote;

	packet->piece = shca_min(packet->length - packet->offset, SHCA_DIRECT_PIECE);
	shca_mapped_mover_init(&remote, host, visitor, packet, payload);
	/* The owner may be at work on an atomic that has been forwarded. */
	if (shca_op_is_atomic(packet->op) && atomic_load(&sender_of(host, packet)->receipt))
		remote.mover.apply = NULL;
	shca_respond(host, visitor, qpn, packet, &remote.mover, answer);
	if (answer->kind == SHCA_ANSWER_FORWARD)
		forward(host, packet, answer);
	else if (shca_op_is_atomic(packet->op))
		redeem_receipt(host, packet, answer);
}
