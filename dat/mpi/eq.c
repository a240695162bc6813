#include "dat/mpi/eq.h"

#include "dat/mpi/ep.h"
#include "dat/mpi/listener.h"
#include "dat/mpi/unsupported.h"

/* The EVD's length is the backlog, and every rank of a job may connect at once. */
#define LEAST_LENGTH 16384

static struct shca_fi_eq *eq_of(struct fid_eq *fid)
{
	return container_of(fid, struct shca_fi_eq, fid);
}

static void give_up(const struct shca_fi_event *event)
{
	if (!event->info)
		return;
	shca_fi_request_refuse(event->info->handle);
	fi_freeinfo(event->info);
}

int shca_fi_eq_push(struct shca_fi_eq *eq, const struct shca_fi_event *event)
{
	struct shca_fi_event *copy = malloc(sizeof(*copy));

	if (!copy) {
		give_up(event);
		return shca_fi_refuse(FI_ENOMEM, "a connection's event is lost: out of memory");
	}
	*copy = *event;
	TAILQ_INSERT_TAIL(&eq->events, copy, link);
	return 0;
}

static void drop(struct shca_fi_eq *eq, struct shca_fi_event *event)
{
	TAILQ_REMOVE(&eq->events, event, link);
	free(event);
}

void shca_fi_eq_purge(struct shca_fi_eq *eq, const struct fid *fid)
{
	struct shca_fi_event *next;

	for (struct shca_fi_event *event = TAILQ_FIRST(&eq->events); event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->fid == fid) {
			give_up(event);
			drop(eq, event);
		}
	}
}

void shca_fi_eq_collect(struct shca_fi_eq *eq)
{
	DAT_EVENT event;

	while (dat_evd_dequeue(eq->queue.evd, &event) == DAT_SUCCESS) {
		if (event.event_number == DAT_CONNECTION_REQUEST_EVENT)
			shca_fi_on_request(eq, &event.event_data.cr_arrival_event_data);
		else if (event.event_number >= DAT_CONNECTION_EVENT_ESTABLISHED &&
			 event.event_number <= DAT_CONNECTION_EVENT_UNREACHABLE)
			shca_fi_on_connection_event(&event);
	}
}

/* Private data is cut to what the buffer holds. */
static ssize_t copy_out(const struct shca_fi_event *event, void *buffer, size_t room)
{
	struct fi_eq_cm_entry *entry = buffer;

	if (room < (event->fid ? sizeof(*entry) : event->size))
		return -FI_ETOOSMALL;
	if (!event->fid) {
		memcpy(buffer, event->data, event->size);
		return event->size;
	}

	size_t size = MIN(event->size, room - sizeof(*entry));

	entry->fid = event->fid;
	entry->info = event->info;
	memcpy(entry->data, event->data, size);
	return sizeof(*entry) + size;
}

static ssize_t read_eq(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room,
		       uint64_t flags)
{
	struct shca_fi_eq *eq = eq_of(fid);
	shca_dat_guard(&eq->lock);

	shca_fi_eq_collect(eq);

	struct shca_fi_event *event = TAILQ_FIRST(&eq->events);

	if (!event)
		return -FI_EAGAIN;
	if (event->err)
		return -FI_EAVAIL;

	ssize_t size = copy_out(event, buffer, room);

	*kind = event->kind;
	if (size >= 0 && !(flags & FI_PEEK))
		drop(eq, event);
	return size;
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct shca_fi_eq *eq = eq_of(fid);
	shca_dat_guard(&eq->lock);
	struct shca_fi_event *event = TAILQ_FIRST(&eq->events);

	if (!event || !event->err)
		return -FI_EAGAIN;
	entry->fid = event->fid;
	entry->context = event->fid->context;
	entry->data = 0;
	entry->err = event->err;
	entry->prov_errno = event->cause;
	if (!entry->err_data_size || eq->queue.fabric->fid.api_version < FI_VERSION(1, 5)) {
		entry->err_data = eq->error_data;
		entry->err_data_size = sizeof(eq->error_data);
	}
	entry->err_data_size = MIN(entry->err_data_size, event->size);
	memcpy(entry->err_data, event->data, entry->err_data_size);
	if (!(flags & FI_PEEK))
		drop(eq, event);
	return sizeof(*entry);
}

static ssize_t write_eq(struct fid_eq *fid, uint32_t kind, const void *entry, size_t size,
			uint64_t flags SHCA_UNUSED)
{
	struct shca_fi_eq *eq = eq_of(fid);
	struct shca_fi_event event = { .kind = kind, .size = size };
	shca_dat_guard(&eq->lock);

	if (size > sizeof(event.data))
		return shca_fi_refuse(FI_EINVAL, "an EQ's entry has up to %zu bytes, not %zu",
				      sizeof(event.data), size);
	memcpy(event.data, entry, size);

	int err = shca_fi_eq_push(eq, &event);

	if (err)
		return err;
	shca_fi_queue_wake(&eq->queue);
	return size;
}

int shca_fi_eq_try_wait(struct shca_fi_eq *eq)
{
	shca_dat_guard(&eq->lock);
	int err = shca_fi_queue_arm(&eq->queue);

	if (err)
		return err;
	shca_fi_eq_collect(eq);
	return TAILQ_EMPTY(&eq->events) ? 0 : -FI_EAGAIN;
}

static ssize_t wait_and_read(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room,
			     int timeout, uint64_t flags)
{
	struct shca_fi_eq *eq = eq_of(fid);
	int64_t deadline = shca_fi_deadline(timeout);
	ssize_t result;

	while ((result = read_eq(fid, kind, buffer, room, flags)) == -FI_EAGAIN) {
		int busy = shca_fi_eq_try_wait(eq);

		if (busy && busy != -FI_EAGAIN)
			return busy;
		if (!shca_fi_queue_sleep(&eq->queue, deadline, busy))
			break;
	}
	return result;
}

static const char *error_text(struct fid_eq *fid SHCA_UNUSED, int number,
			      const void *data SHCA_UNUSED, char *buffer, size_t size)
{
	return shca_fi_error_text(shca_dat_event_name(number), buffer, size);
}

static int control(struct fid *fid, int command, void *argument)
{
	return shca_fi_queue_control(&container_of(fid, struct shca_fi_eq, fid.fid)->queue, command,
				     argument);
}

static int close_eq(struct fid *fid)
{
	struct shca_fi_eq *eq = container_of(fid, struct shca_fi_eq, fid.fid);

	if (eq->queue.users)
		return -FI_EBUSY;
	shca_fi_eq_purge(eq, NULL);
	shca_fi_forget_failures(eq);
	shca_fi_queue_close(&eq->queue);
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = SHCA_FI_OPS(close_eq, shca_fi_no_bind, control);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = read_eq,
	.readerr = read_error,
	.write = write_eq,
	.sread = wait_and_read,
	.strerror = error_text,
};

int shca_fi_eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **result,
		    void *context)
{
	struct shca_fi_eq *eq = calloc(1, sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;

	int err = shca_fi_queue_open(&eq->queue, container_of(fid, struct shca_fi_fabric, fid),
				     MAX(attr->size, LEAST_LENGTH),
				     DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, attr->wait_obj);

	if (err) {
		free(eq);
		return err;
	}
	eq->fid.fid = (struct fid){ FI_CLASS_EQ, context, &fid_ops };
	eq->fid.ops = &eq_ops;
	pthread_mutex_init(&eq->lock, NULL);
	TAILQ_INIT(&eq->events);
	*result = &eq->fid;
	return 0;
}
