/* Runs the `softhca` command, as a user would: above all, to read its log. */
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/lib/fixture.h"

/* The log is the fabric's, so it outlives a test. These of its lines belong to earlier ones. */
static size_t consumed_lines;

static pid_t spawn_softhca(const char *verb, const char *option, int output)
{
	char path[PATH_MAX];
	const char *argv[] = { path, verb, option, NULL };
	const char *build = getenv("SHCA_BUILD");
	posix_spawn_file_actions_t actions;
	pid_t pid;

	if (!build)
		shca_fail("SHCA_BUILD must name the build folder");
	snprintf(path, sizeof(path), "%s/bin/softhca", build);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	assert_int_equal(posix_spawn(&pid, path, &actions, NULL, (char **)argv, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

char *shca_command_output(const char *verb, const char *option)
{
	char chunk[4096], *text;
	int pipe_ends[2], status;
	ssize_t length;
	size_t size;
	FILE *out;
	pid_t pid;

	assert_int_equal(pipe2(pipe_ends, O_CLOEXEC), 0);
	pid = spawn_softhca(verb, option, pipe_ends[1]);
	close(pipe_ends[1]);
	out = open_memstream(&text, &size);
	while ((length = read(pipe_ends[0], chunk, sizeof(chunk))) > 0)
		fwrite(chunk, 1, length, out);
	fclose(out);
	close(pipe_ends[0]);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	return text;
}

long shca_status_sum(const char *field)
{
	char *status = shca_command_output("status", "--json"), name[64];
	int length = snprintf(name, sizeof(name), "\"%s\":", field);
	long sum = 0;

	assert_non_null(strstr(status, name));
	for (char *at = status; (at = strstr(at, name));)
		sum += strtol(at + length, &at, 10);
	free(status);
	return sum;
}

pid_t shca_agent_pid(void)
{
	static const char field[] = "\"agent_pid\":";
	char *status = shca_command_output("status", "--json");
	const char *found = strstr(status, field);
	long pid = found ? strtol(found + strlen(field), NULL, 10) : 0;

	free(status);
	assert_true(pid > 1);
	return pid;
}

void shca_fault_command(const char *words)
{
	char command[200];

	snprintf(command, sizeof(command), "\"$SHCA_BUILD/bin/softhca\" fault %s", words);
	assert_int_equal(system(command), 0);
}

static const char *skip_lines(const char *text, size_t count)
{
	for (const char *end; count && (end = strchr(text, '\n')); count--)
		text = end + 1;
	return text;
}

static bool was_logged(const char *pattern)
{
	char *log = shca_command_output("log", NULL);
	regex_t regex;
	bool found;

	assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NEWLINE), 0);
	found = regexec(&regex, skip_lines(log, consumed_lines), 0, NULL, 0) == 0;
	regfree(&regex);
	free(log);
	return found;
}

void shca_expect_cause(struct shca_fixture *f, const char *regex, ...)
{
	char pattern[200], what[250];
	struct shca_wait wait = { 0 };
	va_list args;

	va_start(args, regex);
	vsnprintf(pattern, sizeof(pattern), regex, args);
	va_end(args);
	snprintf(what, sizeof(what), "a cause like /%s/", pattern);

	/* If this fails, the end of the test prints what was logged instead. */
	f->causes_expected = false;
	while (!was_logged(pattern))
		shca_keep_waiting(&wait, what);
	f->causes_expected = true;
}

size_t shca_consume_causes(bool print)
{
	char *log = shca_command_output("log", NULL);
	const char *fresh = skip_lines(log, consumed_lines);
	size_t count = 0;

	for (const char *c = fresh; *c; c++)
		count += *c == '\n';
	if (print)
		fputs(fresh, stderr);
	consumed_lines += count;
	free(log);
	return count;
}
