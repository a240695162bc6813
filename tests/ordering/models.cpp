/*
 * The small lock-free protocols, transcribed with their orderings, for the Relacy checker. It
 * lets a load return any older value that C11 allows, which no x86 processor does, and reports a
 * race on an rl::var. Change a model together with the code that its comment names.
 *
 * Each ordering that a protocol relies on has a name. The model must hold as it is, and must fail
 * when any one named ordering is relaxed, which shows that the model can see that fault.
 */
#include <initializer_list>
#include <iostream>
#include <string_view>

#include <relacy/relacy.hpp>

using rl::mo_acquire;
using rl::mo_relaxed;
using rl::mo_release;
using rl::mo_seq_cst;
using word = rl::atomic<unsigned>;

static std::string_view relaxed_one;

static rl::memory_order named(const char *name, rl::memory_order order)
{
	return relaxed_one == name ? mo_relaxed : order;
}

static void fence(const char *name, rl::memory_order order)
{
	if (relaxed_one != name)
		rl::atomic_thread_fence(order, $);
}

static bool swap_if(word &place, unsigned expected, unsigned value,
		    rl::memory_order order = mo_seq_cst)
{
	return place.compare_exchange_strong(expected, value, order, $);
}

static void clear(std::initializer_list<word *> words)
{
	for (word *each : words)
		each->store(0, mo_relaxed, $);
}

/*
 * shca_key_grant() and shca_key_read() in device/keys.c: a reader never gets parts of two grants.
 * The journal, the spare datagrams, the exports and the surveys use the same sequence lock.
 */
struct keys : rl::test_suite<keys, 2> {
	word version, address, length; /* an odd version is a revoked key */

	void before()
	{
		clear({ &version, &address, &length });
	}

	void thread(unsigned index)
	{
		if (index) {
			version.store(1, mo_seq_cst, $);
			fence("fence after revoking", mo_release);
			address.store(2, mo_relaxed, $);
			length.store(2, mo_relaxed, $);
			version.store(2, named("granting", mo_release), $);
			return;
		}
		unsigned seen = version.load(named("first look", mo_seq_cst), $);
		unsigned start = address.load(mo_relaxed, $), size = length.load(mo_relaxed, $);

		fence("fence before the second look", mo_acquire);
		if (seen % 2 == 0 && version.load(mo_relaxed, $) == seen)
			RL_ASSERT(start == seen && size == seen);
	}
};

/* device/section.[ch]: after shca_quiesce(), no reader uses what the owner has withdrawn. */
struct sections : rl::test_suite<sections, 2> {
	word sequence, target, armed, withdrawn;
	rl::var<int> queue;

	void before()
	{
		clear({ &sequence, &target, &armed, &withdrawn });
		queue($) = 0;
	}

	/* As shca_section_again(), which does nothing if the last section has left its target. */
	void read(bool keeps_target)
	{
		unsigned begun = sequence.load(mo_relaxed, $) + 1;

		RL_ASSERT(swap_if(sequence, begun - 1, begun, named("beginning", mo_seq_cst)));
		if (!target.load(mo_relaxed, $) || !armed.load(mo_seq_cst, $)) {
			target.store(1, named("naming the target", mo_seq_cst), $);
			armed.store(1, mo_seq_cst, $);
		}
		if (!withdrawn.load(named("checking", mo_seq_cst), $))
			queue($) = 1;
		if (!keeps_target)
			target.store(0, named("clearing the target", mo_release), $);
		sequence.store(begun + 1, named("ending", mo_release), $);
	}

	void thread(unsigned index)
	{
		if (index) {
			read(true);
			read(false);
			return;
		}
		withdrawn.store(1, named("withdrawing", mo_seq_cst), $);
		unsigned seen = sequence.load(mo_seq_cst, $);

		if (seen % 2 && target.load(mo_seq_cst, $)) {
			armed.store(0, mo_seq_cst, $);
			while (sequence.load(mo_seq_cst, $) == seen)
				rl::yield(1, $);
		}
		queue($) = 2;
	}
};

/*
 * shca_copy_try() in device/payload.h, and memory/pinning.c: pages never move during a copy. With
 * SHCA_SECTION_IS_COPY, the section's sequence is the count.
 */
struct copies : rl::test_suite<copies, 2> {
	word count, moving;
	rl::var<int> pages;

	void before()
	{
		clear({ &count, &moving });
		pages($) = 0;
	}

	void thread(unsigned index)
	{
		if (index) {
			count.store(1, named("beginning", mo_seq_cst), $);
			if (!moving.load(named("checking", mo_seq_cst), $))
				pages($) = 1;
			count.store(2, named("ending", mo_release), $);
			return;
		}
		moving.store(1, named("holding", mo_seq_cst), $);
		while (count.load(mo_seq_cst, $) % 2)
			rl::yield(1, $);
		pages($) = 2;
		moving.store(0, named("letting go", mo_seq_cst), $);
	}
};

/* device/cq_ring.[ch]: two producers' entries arrive once each, with their details, over two laps.
 */
struct cq_ring : rl::test_suite<cq_ring, 3> {
	static constexpr unsigned size = 2, tokens = 4, lap = 8;
	word entry[size], tail, head, head_seen;
	rl::var<unsigned> details[tokens];

	void before()
	{
		clear({ &entry[0], &entry[1], &tail, &head, &head_seen });
		for (auto &each : details)
			each($) = tokens;
	}

	static unsigned tag(unsigned position)
	{
		return position / size + 1;
	}

	bool has_room(unsigned position)
	{
		if (int(position - head_seen.load(mo_acquire, $)) < int(size))
			return true;
		unsigned now = head.load(mo_acquire, $);

		head_seen.store(now, mo_release, $);
		return int(position - now) < int(size);
	}

	/* Where the product overruns the CQ, this waits. */
	void push(unsigned token)
	{
		details[token]($) = token;
		for (unsigned position = tail.load(mo_acquire, $);; rl::yield(1, $)) {
			word &vacancy = entry[position % size];
			unsigned stale = vacancy.load(mo_acquire, $);

			if (stale / lap == tag(position)) {
				position++;
			} else if (stale / lap != tag(position) - 1) {
				position = std::max(position + 1, head.load(mo_acquire, $));
			} else if (has_room(position) &&
				   swap_if(vacancy, stale, tag(position) * lap + token,
					   named("filling", mo_seq_cst))) {
				tail.store(position + 1, mo_release, $);
				return;
			}
		}
	}

	void poll()
	{
		unsigned taken = 0;

		for (unsigned position = 0; position < tokens; rl::yield(1, $)) {
			unsigned found =
				entry[position % size].load(named("polling", mo_seq_cst), $);
			unsigned token = found % lap;

			if (found / lap != tag(position))
				continue;
			RL_ASSERT(details[token]($) == token && !(taken & 1 << token));
			RL_ASSERT(token % 2 == 0 || taken & 1 << (token - 1));
			taken |= 1 << token;
			head.store(++position, mo_release, $);
		}
	}

	void thread(unsigned index)
	{
		if (index == 2)
			return poll();
		push(2 * index);
		push(2 * index + 1);
	}
};

/*
 * shca_cq_announce() and shca_cq_arm(): an entry that meets the arming is seen by one of the two.
 * device/pending.c and the library thread's `asleep` have the same shape.
 */
struct arming : rl::test_suite<arming, 2> {
	word entry, armed;
	bool fired[2];

	void before()
	{
		clear({ &entry, &armed });
	}

	void thread(unsigned index)
	{
		if (index) {
			swap_if(entry, 0, 1, named("filling", mo_seq_cst));
			fired[index] = armed.load(named("announcing", mo_seq_cst), $);
		} else {
			swap_if(armed, 0, 1, named("arming", mo_seq_cst));
			fired[index] = entry.load(named("looking back", mo_seq_cst), $);
		}
	}

	void after()
	{
		RL_ASSERT(fired[0] || fired[1]);
	}
};

/* device/recv_ring.h and recv_queue.c: each receive has one sender, unless it is taken back. */
struct claims : rl::test_suite<claims, 3> {
	enum : unsigned {
		UNUSED,
		POSTED,
		CLAIMED,
		REVOKED,
		DONE,
		PHASES = 8
	};
	static constexpr unsigned slots = 2;
	word cursor, state[slots + 1]; /* a state is a claimant and a phase */
	rl::var<unsigned> buffer[slots], result[slots];

	void before()
	{
		clear({ &cursor, &state[0], &state[1], &state[2] });
		for (unsigned slot = 0; slot < slots; slot++)
			buffer[slot]($) = result[slot]($) = 0;
	}

	/* The fast path reads the receive's buffer before it claims the receive. */
	void send(unsigned claimant)
	{
		for (;; rl::yield(1, $)) {
			unsigned slot = cursor.load(mo_seq_cst, $);
			unsigned seen = state[slot].load(named("finding", mo_acquire), $);
			unsigned claim = claimant * PHASES + CLAIMED;

			if (seen == UNUSED)
				continue;
			RL_ASSERT(buffer[slot]($) == slot + 1);
			bool won = seen == POSTED && swap_if(state[slot], seen, claim);

			swap_if(cursor, slot, slot + 1);
			if (won) {
				result[slot]($) = claimant;
				swap_if(state[slot], claim, claimant * PHASES + DONE,
					named("committing", mo_seq_cst));
				return;
			}
		}
	}

	void reap(unsigned slot)
	{
		for (;; rl::yield(1, $)) {
			unsigned seen = state[slot].load(named("reaping", mo_acquire), $);

			if (seen % PHASES == DONE) {
				RL_ASSERT(result[slot]($) == seen / PHASES);
				return;
			}
			if (seen % PHASES == CLAIMED && rl::rand(2) &&
			    swap_if(state[slot], seen, seen - CLAIMED + REVOKED))
				return;
		}
	}

	void thread(unsigned index)
	{
		if (index)
			return send(index);
		for (unsigned slot = 0; slot < slots; slot++) {
			buffer[slot]($) = slot + 1;
			state[slot].store(POSTED, named("posting", mo_release), $);
		}
		for (unsigned slot = 0; slot < slots; slot++)
			reap(slot);
	}
};

static std::ostream nowhere(nullptr);

/*
 * Tries random schedules, which are the same in every run. Then tries all schedules of two threads,
 * or those of three threads that have one preemption at most.
 */
template <typename model> static bool holds(const char *relaxed, std::ostream &report)
{
	rl::test_params parameters;

	relaxed_one = relaxed;
	parameters.iteration_count = 300000;
	parameters.output_stream = &report;
	parameters.progress_stream = &nowhere;
	if (!rl::simulate<model>(parameters))
		return false;
	parameters.search_type =
		model::params::thread_count == 2 ? rl::sched_full : rl::sched_bound;
	parameters.context_bound = 1;
	return rl::simulate<model>(parameters);
}

template <typename model>
static bool check(const char *title, std::initializer_list<const char *> orderings)
{
	bool good = holds<model>("", nowhere);

	std::cout << title << (good ? ": holds" : ": FAILS") << std::endl;
	if (!good)
		return holds<model>("", std::cout);
	for (const char *name : orderings) {
		bool needless = holds<model>(name, nowhere);

		std::cout << "  " << name
			  << ", relaxed: " << (needless ? "NO FAULT IS SEEN" : "fails")
			  << std::endl;
		good &= !needless;
	}
	return good;
}

int main()
{
	bool good = check<keys>("keys", { "fence after revoking", "granting", "first look",
					  "fence before the second look" });

	good &= check<sections>("access sections",
				{ "beginning", "naming the target", "checking",
				  "clearing the target", "ending", "withdrawing" });
	good &= check<copies>("copies",
			      { "beginning", "checking", "ending", "holding", "letting go" });
	good &= check<cq_ring>("CQ ring", { "filling", "polling" });
	good &= check<arming>("arming", { "filling", "announcing", "arming", "looking back" });
	good &= check<claims>("receive claims", { "posting", "finding", "committing", "reaping" });
	return !good;
}
