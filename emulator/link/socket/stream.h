/* What the files of the socket link share. The locks that are named here are in sockets.h. */
#ifndef SHCA_LINK_SOCKET_STREAM_H
#define SHCA_LINK_SOCKET_STREAM_H

#include "emulator/device/responder.h"
#include "emulator/link/socket/frame.h"
#include "emulator/link/socket/io.h"
#include "emulator/link/socket/sockets.h"

/* How much of large messages goes out before the streams are read, and other QPs get a turn. */
#define SHCA_STREAM_BUDGET (1U << 20)

/* An ACK that the kernel holds back until the program's reply follows; see hold.c. */
struct shca_hold {
	_Atomic uint64_t since; /* 0 if no ACK is held; may be read without the lock */
	bool lone_ack;		/* the backlog is one plain acknowledgement */
	uint32_t skips;		/* how many more ACKs are sent at once */
	uint32_t pause;		/* the value of `skips` after the next hold in vain */
};

struct shca_stream {
	uint64_t id; /* never 0, and never used again */
	struct shca_sockets *sockets;
	struct shca_descriptor socket;
	_Atomic uint64_t checked; /* when `socket` was last checked; see shca_stream_fd() */
	struct shca_proc_id peer;
	char name[96];
	uint32_t stream_id; /* of the agent's copy, or 0 */
	LIST_ENTRY(shca_stream) link;
	_Atomic uint64_t heard_at;
	_Atomic bool has_output; /* something below waits for the socket to take more */
	_Atomic bool ended;	 /* the stream is to be closed; `ending` says why */

	/* Guarded by `lock`. */
	bool cut_off; /* the stream was ended because the network delivers nothing */
	struct shca_cause ending;
	struct shca_cipher out;
	struct shca_fifo backlog; /* what the socket has not taken yet */
	struct shca_fifo waiters; /* the numbers of QPs that wait for their turn */
	uint32_t budget;
	struct shca_hold hold;
	uint64_t stalled_since; /* when a QP first found the socket full; 0 after any write */

	/* Guarded by `pump`. */
	struct shca_cipher in;
	struct shca_fifo records; /* what has come from another host, and is yet to be decrypted */
	struct shca_fifo input;	  /* frames */
	uint32_t missing; /* how much of the frame or record that is arriving has yet to come */
	struct shca_fifo reads; /* the struct shca_frame of each read that has yet to be served */
	short armed;
	bool ready;
	bool reads_first;
	bool announced; /* the library thread has been told of the stream's output */
};

/* One pass over the streams, by the thread that holds `pump`. */
struct shca_pass {
	struct shca_sockets *sockets;
	struct shca_proc *proc;
	struct shca_io *io; /* NULL except on the library thread */
	uint8_t hazard_hint;
	bool received; /* some bytes have come in */
};

/* stream.c. The caller holds `lock`, but for the first six. */

void shca_sockets_lock(struct shca_sockets *sockets);
void shca_sockets_unlock(struct shca_sockets *sockets);
/* Returns the stream's descriptor, or -1 if the program has closed it. */
int shca_stream_fd(struct shca_stream *stream);
/* The same, for a caller that has just read the clock. */
int shca_stream_fd_at(struct shca_stream *stream, uint64_t now);
/* While the stream is idle: renews an old check, so that the next message need not wait for one. */
void shca_stream_check_early(struct shca_stream *stream, uint64_t now);
/* Frees one of the stream's buffers if it is large and empty, and the process has many streams. */
void shca_stream_trim(struct shca_stream *stream, struct shca_fifo *buffer);

struct shca_stream *shca_stream_find(struct shca_sockets *sockets, uint64_t id);
/* Has the stream closed at the end of the next pass. The first cause counts. */
void shca_stream_end(struct shca_stream *stream, const char *format, ...) SHCA_PRINTF(2, 3);
/* Adds a frame to the backlog. */
void shca_stream_queue(struct shca_stream *stream, const struct shca_frame *frame,
		       const void *payload);
/* Writes the backlogs of @count streams, as far as their sockets take them. @pass may be NULL. */
void shca_streams_flush(struct shca_pass *pass, struct shca_stream **streams, size_t count);
/* How much of @wanted bytes to send in the next frame; 0 if the stream should take no more now. */
uint32_t shca_stream_allowance(struct shca_stream *stream, uint32_t wanted);

/*
 * Sends a frame whose payload is frame->payload bytes of this process's @memory from @offset on.
 * Returns false, and sends nothing, if the memory is gone.
 */
bool shca_stream_send(struct shca_io *io, struct shca_stream *stream,
		      const struct shca_frame *frame, const struct shca_payload *memory,
		      uint32_t offset);

/* hold.c. The caller holds `lock`, but for the last, for which it holds `pump` instead. */

/* Returns whether the backlog, which is about to be written, should wait for more. */
bool shca_hold_begin(struct shca_pass *pass, struct shca_stream *stream, uint64_t now);
/* Ends a hold, since later bytes were written: @with_reply if they were more than a response. */
void shca_hold_end(struct shca_stream *stream, bool with_reply);
/* Sends the ACK that is held, if there is one. */
void shca_hold_release(struct shca_stream *stream);
void shca_holds_expire(struct shca_pass *pass);

/* routes.c. The caller holds `lock`. */

/* Returns the stream to @destination, or NULL and a response, after asking the agent for it. */
struct shca_stream *shca_route_find(struct shca_sockets *sockets,
				    const struct shca_destination *destination,
				    struct shca_response *response);
/* Returns the stream on which this process sends its requests to the peer of @stream, or NULL. */
struct shca_stream *shca_route_outward(const struct shca_stream *stream);
/* A stream has been added to the list, or is about to be freed. */
void shca_route_opened(struct shca_sockets *sockets, struct shca_stream *stream);
void shca_route_closed(struct shca_sockets *sockets, const struct shca_stream *stream);
/* Takes a RESOLVED or an UNREACHABLE. */
void shca_route_hear(struct shca_sockets *sockets, const struct shca_notice *notice);
void shca_routes_free(struct shca_sockets *sockets);

/* The caller holds `pump` for the rest. */

/* receive.c: handles the whole frames that have been read. */
void shca_stream_receive(struct shca_pass *pass, struct shca_stream *stream);
/* Runs the responder, and queues its response if the requester should have one. */
void shca_stream_respond(struct shca_pass *pass, struct shca_stream *stream,
			 const struct shca_frame *frame, struct shca_mover *mover,
			 struct shca_response *response);

/* reads.c */
void shca_stream_add_read(struct shca_pass *pass, struct shca_stream *stream,
			  const struct shca_frame *frame);
void shca_stream_serve_reads(struct shca_pass *pass, struct shca_stream *stream);

#endif
