#include "dat/mpi/queue.h"

#include <poll.h>
#include <stdio.h>

#define NEVER INT64_MAX

int shca_fi_queue_open(struct shca_fi_queue *queue, struct shca_fi_fabric *fabric, size_t length,
		       DAT_EVD_FLAGS kinds, enum fi_wait_obj wait)
{
	DAT_RETURN ret = DAT_SUCCESS;

	if (wait == FI_WAIT_FD || wait == FI_WAIT_UNSPEC)
		ret = dat_cno_fd_create(fabric->ia, &queue->fd, &queue->cno);
	else if (wait != FI_WAIT_NONE)
		return shca_fi_refuse(FI_ENOSYS, "wait_obj is %d, but only FI_WAIT_FD is offered",
				      wait);
	if (ret)
		return shca_fi_error(ret);
	ret = dat_evd_create(fabric->ia, MIN(length, fabric->limits.evd_length), queue->cno,
			     kinds | DAT_EVD_SOFTWARE_FLAG, &queue->evd);
	if (ret) {
		if (queue->cno)
			dat_cno_free(queue->cno);
		return shca_fi_error(ret);
	}
	queue->fabric = fabric;
	fabric->users++;
	return 0;
}

void shca_fi_queue_close(struct shca_fi_queue *queue)
{
	dat_evd_free(queue->evd);
	if (queue->cno)
		dat_cno_free(queue->cno);
	queue->fabric->users--;
}

int shca_fi_queue_control(const struct shca_fi_queue *queue, int command, void *argument)
{
	switch (command) {
	case FI_GETWAITOBJ:
		*(enum fi_wait_obj *)argument = queue->cno ? FI_WAIT_FD : FI_WAIT_NONE;
		return 0;
	case FI_GETWAIT:
		if (!queue->cno)
			return -FI_ENODATA;
		*(int *)argument = queue->fd;
		return 0;
	default:
		return -FI_ENOSYS;
	}
}

void shca_fi_queue_wake(struct shca_fi_queue *queue)
{
	const DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	if (queue->cno)
		dat_evd_post_se(queue->evd, &event);
}

int shca_fi_queue_arm(struct shca_fi_queue *queue)
{
	DAT_EVD_HANDLE evd;

	if (!queue->cno)
		return shca_fi_refuse(FI_EINVAL, "cannot wait on a queue that has FI_WAIT_NONE");

	DAT_RETURN ret = dat_cno_trigger(queue->cno, &evd);

	return DAT_GET_TYPE(ret) == DAT_QUEUE_EMPTY ? 0 : shca_fi_error(ret);
}

int64_t shca_fi_deadline(int timeout)
{
	return timeout < 0 ? NEVER : shca_fi_milliseconds() + timeout;
}

bool shca_fi_queue_sleep(const struct shca_fi_queue *queue, int64_t deadline, bool only_check)
{
	struct pollfd fd = { .fd = queue->fd, .events = POLLIN };
	int64_t left = deadline - shca_fi_milliseconds();

	if (left > 0 && !only_check)
		poll(&fd, 1, deadline == NEVER ? -1 : (int)left);
	return left > 0;
}

const char *shca_fi_error_text(const char *name, char *buffer, size_t size)
{
	const char *text = name ? name : "not a code of DAT";

	if (buffer && size)
		snprintf(buffer, size, "%s", text);
	return text;
}
