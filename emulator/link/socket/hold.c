/*
 * Holds an ACK back so that it shares a TCP segment with the program's reply, which nearly
 * halves a round trip.
 *
 * The kernel gets the ACK at once, with MSG_MORE, so the ACK is sent whatever the program does:
 * - with the stream's next bytes, or else at a later pass. The library thread makes one soon.
 * - if the process is stopped, by TCP's own timer, after about 200 ms.
 * - if the process dies, by the agent. The agent keeps the socket open, since closing a socket that
 *   has unread input throws away what is unsent.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/link/socket/stream.h"

/* Programs poll a few times more before they reply. */
#define GRACE_NS 10000
/* After each ACK that was held in vain, twice as many are sent at once, up to this number. */
#define LONGEST_PAUSE 1024

bool shca_hold_begin(struct shca_pass *pass, struct shca_stream *stream, uint64_t now)
{
	struct shca_hold *hold = &stream->hold;

	if (!stream->stream_id || pass->io || !hold->lone_ack || shca_load_relaxed(&hold->since) ||
	    !atomic_load(&pass->sockets->looks_in))
		return false;
	if (hold->skips) {
		hold->skips--;
		return false;
	}
	shca_store_relaxed(&hold->since, now);
	return true;
}

void shca_hold_end(struct shca_stream *stream, bool with_reply)
{
	struct shca_hold *hold = &stream->hold;

	if (!shca_load_relaxed(&hold->since))
		return;
	shca_store_relaxed(&hold->since, 0);
	hold->skips = with_reply ? 0 : hold->pause;
	hold->pause = with_reply ? 0 : shca_min(2 * hold->pause + 1, LONGEST_PAUSE);
}

void shca_hold_release(struct shca_stream *stream)
{
	if (!shca_load_relaxed(&stream->hold.since))
		return;
	/* TCP_NODELAY is set already, but setting it again sends the bytes that are held. */
	syscall(SYS_setsockopt, shca_stream_fd(stream), IPPROTO_TCP, TCP_NODELAY, &(int){ 1 },
		sizeof(int));
	shca_hold_end(stream, false);
}

void shca_holds_expire(struct shca_pass *pass)
{
	struct shca_stream *stream;

	LIST_FOREACH(stream, &pass->sockets->streams, link) {
		uint64_t since = shca_load_relaxed(&stream->hold.since);

		if (!since || (!pass->io && shca_now(pass->proc) - since < GRACE_NS))
			continue;
		shca_sockets_lock(pass->sockets);
		shca_hold_release(stream);
		shca_sockets_unlock(pass->sockets);
	}
}
