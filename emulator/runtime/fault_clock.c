#include "emulator/runtime/fault_clock.h"

#include <string.h>

#include "emulator/device/cause.h"
#include "emulator/device/faults.h"
#include "emulator/protocol/rule_cut.h"

static struct shca_rules saved;

void shca_faults_load(struct shca_runtime *runtime)
{
	const struct shca_settings *settings = &runtime->settings;
	struct shca_rules *rules = &runtime->host.self->rules;

	runtime->joined_at = runtime->host.system->now();
	if (saved.used) {
		memcpy(rules, &saved, sizeof(saved));
		return;
	}
	for (uint32_t i = 0; i < settings->rule_count; i++) {
		const struct shca_rule *rule = &settings->rule[i];
		/* rdma_cm opens the device late, and must not meet the same outage twice. */
		bool running = rules->cm_since && shca_rule_is_cut(rule);

		shca_rules_add(rules, rule, settings->seed,
			       running ? rules->cm_since : runtime->joined_at);
	}
}

void shca_faults_save(const struct shca_runtime *runtime)
{
	if (runtime->host.self->rules.used)
		memcpy(&saved, &runtime->host.self->rules, sizeof(saved));
}

void shca_faults_forked(void)
{
	saved.used = 0;
}

static void report_port(struct shca_runtime *runtime, uint8_t device, const struct shca_rule *rule)
{
	struct shca_host *host = &runtime->host;
	struct shca_watcher *watcher;

	if (rule)
		shca_explain(host, SHCA_LEVEL_ERROR, NULL, 0,
			     "the port of %s is down (IBV_EVENT_PORT_ERR), " SHCA_INJECTED ".",
			     host->fabric->device[device].name, rule->text);
	else
		shca_explain(host, SHCA_LEVEL_NOTE, NULL, 0,
			     "the port of %s is active again after an injected fault.",
			     host->fabric->device[device].name);
	pthread_mutex_lock(&runtime->watcher_lock);
	LIST_FOREACH(watcher, &runtime->watchers, link)
		if (watcher->device == device)
			watcher->notice(watcher, rule ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
	pthread_mutex_unlock(&runtime->watcher_lock);
}

/* A device fails once: a process that joins after the time of a rule has a sound one. */
static bool is_fatal_now(struct shca_runtime *runtime, const struct shca_rule *rule, uint64_t now)
{
	struct shca_occasion occasion = { .kind = SHCA_FAULT_DEVICE_FATAL,
					  .process = runtime->host.self->name };
	struct shca_watcher *watcher;
	bool fatal = false;

	if (now < rule->from_ns || rule->from_ns < runtime->joined_at)
		return false;
	pthread_mutex_lock(&runtime->watcher_lock);
	LIST_FOREACH(watcher, &runtime->watchers, link) {
		occasion.device = watcher->device;
		fatal |= shca_rule_concerns(rule, &occasion);
	}
	pthread_mutex_unlock(&runtime->watcher_lock);
	return fatal;
}

static const struct shca_rule *look_through(struct shca_runtime *runtime,
					    const struct shca_rules *rules, uint64_t now,
					    uint64_t *deadline)
{
	for (uint32_t i = 0; i < SHCA_MAX_RULES; i++) {
		const struct shca_rule *rule = shca_rule_at(rules, i);

		if (!rule)
			continue;
		if (is_fatal_now(runtime, rule, now))
			return rule;
		if (rule->until_ns > now)
			*deadline = shca_min(*deadline,
					     rule->from_ns > now ? rule->from_ns : rule->until_ns);
	}
	return NULL;
}

const struct shca_rule *shca_faults_tick(struct shca_runtime *runtime, uint64_t *deadline)
{
	struct shca_host *host = &runtime->host;
	const struct shca_rule *fatal;
	uint64_t now;

	if (!runtime->ports_down && !shca_has_faults(host->fabric, host->self))
		return NULL;
	now = host->system->now();
	for (uint32_t device = 0; device < host->fabric->device_count; device++) {
		const struct shca_rule *rule = shca_fault_port_down(host, device);

		if (!rule == !(runtime->ports_down & 1U << device))
			continue;
		runtime->ports_down ^= 1U << device;
		report_port(runtime, device, rule);
	}
	fatal = look_through(runtime, &host->self->rules, now, deadline);
	return fatal ? fatal : look_through(runtime, &host->fabric->rules, now, deadline);
}
