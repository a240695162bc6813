/*
 * What the processes of a fabric have done under --check, for the report of `softhca test`. The
 * size is fixed, however long a job runs. A member is a process, named by its serial, which no
 * later process takes.
 *
 * Threads: any number of writers, in any process. Nobody waits, so a reader can find a step that is
 *          half written, and must accept any value.
 */
#ifndef SHCA_LAYOUT_HISTORY_H
#define SHCA_LAYOUT_HISTORY_H

#include "emulator/layout/node.h"

#define SHCA_STEPS 64 /* of each process */
#define SHCA_INCIDENTS 8
#define SHCA_MEMBERS 4096
#define SHCA_FLOWS 8192

enum shca_history_kind {
	SHCA_HISTORY_NONE,
	SHCA_HISTORY_REQUEST,  /* was posted; `opcode` is an enum ibv_wr_opcode */
	SHCA_HISTORY_RECEIVES, /* were posted, `repeats` + 1 in a row */
	SHCA_HISTORY_POLLED,   /* `opcode` is an enum ibv_wc_opcode */
	SHCA_HISTORY_ARMED,
};

struct shca_history_step {
	uint64_t time_ns; /* CLOCK_REALTIME, as in the journal */
	uint64_t wr_id;
	uint32_t length;
	uint32_t number; /* of the QP, SRQ or CQ */
	uint32_t member;
	uint32_t peer; /* the member that a request is for, or 0 if that is not on this host */
	uint32_t repeats;
	uint8_t kind; /* enum shca_history_kind */
	uint8_t opcode;
	uint8_t status; /* enum ibv_wc_status */
	bool signalled;
};

/* A ring. It outlives its process, until the next one with that index has filled it. */
struct shca_steps {
	struct shca_history_step step[SHCA_STEPS];
	/* If this comes first, some GCCs take a store to a step for an overflow of it. */
	_Atomic uint64_t next;
};

/* An error that a process has logged, with its last steps and those of its peer. */
struct shca_incident {
	_Atomic uint64_t time_ns; /* stored last */
	uint32_t member;
	char text[464];
	struct shca_history_step step[2 * SHCA_STEPS];
};

struct shca_member {
	int32_t pid;  /* 0 if the process was not under --check */
	int32_t rank; /* in MPI, or -1 */
	char name[16];
	char node[SHCA_NODE_NAME]; /* empty without --nodes */
};

enum shca_flow_class {
	SHCA_FLOW_SENDS,
	SHCA_FLOW_WRITES,
	SHCA_FLOW_READS,
	SHCA_FLOW_ATOMICS,
	SHCA_FLOW_CLASSES,
};

/* The requests that one member has posted for another. */
struct shca_flow {
	_Atomic uint64_t ends; /* member << 32 | peer; 0 while the entry is free */
	_Atomic uint64_t bytes;
	_Atomic uint64_t requests[SHCA_FLOW_CLASSES];
};

struct shca_history {
	_Atomic uint32_t incidents; /* counts on past the last that is kept */
	_Atomic bool incomplete;    /* a member or a flow has found no room */
	struct shca_incident incident[SHCA_INCIDENTS];
	struct shca_member member[SHCA_MEMBERS];
	struct shca_flow flow[SHCA_FLOWS]; /* a hash table */
};

#endif
