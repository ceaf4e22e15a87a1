/* A libfabric whose one provider is as demanding as hardware, and aborts a client that breaks a rule.
 *
 * It wraps the `tcp` provider of the library named by TEST_LIBFABRIC, on loopback, for endpoints in one process.
 * It demands FI_MR_LOCAL, VIRT_ADDR, ALLOCATED, PROV_KEY and ENDPOINT, refuses write access to read-only memory,
 * pins at most two transfers' buffers at once, reports completions in reverse, and, like the `verbs` that it calls
 * itself, ignores FI_DELIVERY_COMPLETE on writes. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name, version) \
    ((__typeof__(&name))dlvsym(dlopen(getenv("TEST_LIBFABRIC"), RTLD_NOW), #name, "FABRIC_" version))

/* Gives an object its own copy of a table of operations, and keeps the original. */
#define WRAP(table, original) (original = table, table = memcpy(malloc(table->size), table, table->size))

enum { MOST_REGIONS = 4096, MOST_SPANS = 4, MOST_PINNED = 2 };

/* A region's key is its index. */
static struct region {
    struct fid_mr face, *inner;
    uintptr_t base;
    size_t len;
    uint64_t access;
    struct fid *domain, *endpoint;
    int enabled;
} regions[MOST_REGIONS];
static _Atomic uint64_t regions_made = 1;

static struct fi_info *tcp;
static struct fi_ops_fabric *fabric_ops;
static struct fi_ops_domain *domain_ops;
static struct fi_ops_mr *mr_ops;
static struct fi_ops_cq *cq_ops;
static struct fi_ops *ep_ops;
static struct fi_ops_msg *msg_ops;
static struct fi_ops_rma *rma_ops;
static struct fi_ops_atomic *atomic_ops;

static int close_region(struct fid *fid) {
    struct region *region = (struct region *)fid;
    region->enabled = 0;
    return fi_close(&region->inner->fid);
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags) {
    assert(endpoint->fclass == FI_CLASS_EP);
    ((struct region *)fid)->endpoint = endpoint;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
    struct region *region = (struct region *)fid;
    assert(command == FI_ENABLE && region->endpoint);
    region->enabled = 1;
    region->face.key = region - regions;
    region->face.mem_desc = region;
    return 0;
}

static int is_for_a_transfer(uint64_t access) { return access == FI_READ || access == FI_WRITE; }

static int register_region(struct fid *domain, const void *base, size_t len, uint64_t access, uint64_t offset,
                           uint64_t ignored_key, uint64_t flags, struct fid_mr **out, void *context) {
    static struct fi_ops ops = {sizeof ops, close_region, bind_region, enable_region};
    struct iovec first = {(void *)base, 1};
    assert(base && len);
    if (access & (FI_READ | FI_RECV | FI_REMOTE_WRITE) && process_vm_writev(getpid(), &first, 1, &first, 1, 0) != 1)
        return -EFAULT;
    int pinned = 0;
    for (uint64_t key = 0; key < regions_made; key++)
        pinned += regions[key].enabled && regions[key].domain == domain && is_for_a_transfer(regions[key].access);
    if (is_for_a_transfer(access) && pinned == MOST_PINNED) return -FI_ENOMEM;
    uint64_t key = regions_made++;
    assert(key < MOST_REGIONS);
    struct region *region = &regions[key];
    *region = (struct region){{{FI_CLASS_MR, context, &ops}, NULL, FI_KEY_NOTAVAIL}, NULL, (uintptr_t)base, len, access,
                              domain};
    *out = &region->face;
    /* Without remote access, `ofi_rxm` 2.x gives all regions one key and then refuses the second. */
    return mr_ops->reg(domain, base, len, access | FI_REMOTE_READ, offset, key, flags, &region->inner, context);
}

/* Returns the offset of the bytes in the region. */
static uint64_t check(const struct region *region, uintptr_t address, size_t len, uint64_t access) {
    assert(region >= regions && region < regions + MOST_REGIONS && region->enabled && region->access & access);
    assert(address >= region->base && address + len <= region->base + region->len);
    return address - region->base;
}

static ssize_t post_send(struct fid_ep *ep, const void *buffer, size_t len, void *desc, fi_addr_t to, void *context) {
    check(desc, (uintptr_t)buffer, len, FI_SEND);
    return msg_ops->send(ep, buffer, len, NULL, to, context);
}

static ssize_t post_receive(struct fid_ep *ep, void *buffer, size_t len, void *desc, fi_addr_t from, void *context) {
    check(desc, (uintptr_t)buffer, len, FI_RECV);
    return msg_ops->recv(ep, buffer, len, NULL, from, context);
}

static ssize_t transfer(struct fid_ep *ep, struct fi_msg_rma request, uint64_t flags, int writes) {
    struct fi_rma_iov targets[MOST_SPANS];
    assert(request.iov_count <= MOST_SPANS && request.rma_iov_count <= MOST_SPANS);
    for (size_t i = 0; i < request.iov_count; i++) {
        struct iovec span = request.msg_iov[i];
        check(request.desc[i], (uintptr_t)span.iov_base, span.iov_len, writes ? FI_WRITE : FI_READ);
    }
    for (size_t i = 0; i < request.rma_iov_count; i++) {
        struct fi_rma_iov *target = memcpy(&targets[i], &request.rma_iov[i], sizeof *target);
        target->addr = check(&regions[target->key], target->addr, target->len, writes ? FI_REMOTE_WRITE : FI_REMOTE_READ);
    }
    request.desc = NULL;
    request.rma_iov = targets;
    return (writes ? rma_ops->writemsg : rma_ops->readmsg)(ep, &request, flags & ~FI_DELIVERY_COMPLETE);
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *request, uint64_t flags) {
    return transfer(ep, *request, flags, 1);
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_msg_rma *request, uint64_t flags) {
    return transfer(ep, *request, flags, 0);
}

/* Checks an atomic, and returns it as `tcp` takes it, with `target` as its target. */
static struct fi_msg_atomic translate(struct fi_msg_atomic request, struct fi_rma_ioc *target) {
    check(request.desc[0], (uintptr_t)request.msg_iov->addr, 4, FI_WRITE);
    *target = *request.rma_iov;
    target->addr = check(&regions[target->key], target->addr, 4, FI_REMOTE_WRITE);
    request.desc = NULL;
    request.rma_iov = target;
    return request;
}

static ssize_t post_atomic(struct fid_ep *ep, const struct fi_msg_atomic *request, uint64_t flags) {
    struct fi_msg_atomic plain = translate(*request, &(struct fi_rma_ioc){0});
    return atomic_ops->writemsg(ep, &plain, flags);
}

static ssize_t post_fetch(struct fid_ep *ep, const struct fi_msg_atomic *request, struct fi_ioc *result,
                          void **result_desc, size_t results, uint64_t flags) {
    struct fi_msg_atomic plain = translate(*request, &(struct fi_rma_ioc){0});
    check(*result_desc, (uintptr_t)result->addr, 4, FI_READ);
    return atomic_ops->readwritemsg(ep, &plain, result, NULL, results, flags);
}

static ssize_t post_compare(struct fid_ep *ep, const struct fi_msg_atomic *request, const struct fi_ioc *compare,
                            void **compare_desc, size_t compares, struct fi_ioc *result, void **result_desc,
                            size_t results, uint64_t flags) {
    struct fi_msg_atomic plain = translate(*request, &(struct fi_rma_ioc){0});
    check(*compare_desc, (uintptr_t)compare->addr, 4, FI_WRITE);
    check(*result_desc, (uintptr_t)result->addr, 4, FI_READ);
    return atomic_ops->compwritemsg(ep, &plain, compare, NULL, compares, result, NULL, results, flags);
}

static int close_endpoint(struct fid *endpoint) {
    for (uint64_t key = 0; key < regions_made; key++) assert(!regions[key].enabled || regions[key].endpoint != endpoint);
    return ep_ops->close(endpoint);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out, void *context) {
    int status = domain_ops->endpoint(domain, tcp, out, context);
    assert(status == 0);
    struct fid_ep *ep = *out;
    WRAP(ep->fid.ops, ep_ops), WRAP(ep->msg, msg_ops), WRAP(ep->rma, rma_ops), WRAP(ep->atomic, atomic_ops);
    ep->fid.ops->close = close_endpoint;
    ep->msg->send = post_send, ep->msg->recv = post_receive;
    ep->rma->writemsg = post_write, ep->rma->readmsg = post_read;
    ep->atomic->writemsg = post_atomic, ep->atomic->readwritemsg = post_fetch, ep->atomic->compwritemsg = post_compare;
    return 0;
}

static ssize_t read_reversed(struct fid_cq *queue, void *buffer, size_t room) {
    struct fi_cq_msg_entry *entries = buffer;
    ssize_t count = cq_ops->read(queue, buffer, room);
    for (ssize_t i = 0; i < count / 2; i++) {
        struct fi_cq_msg_entry first = entries[i];
        entries[i] = entries[count - 1 - i];
        entries[count - 1 - i] = first;
    }
    return count;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **out, void *context) {
    int status = domain_ops->cq_open(domain, attributes, out, context);
    assert(status == 0 && attributes->format == FI_CQ_FORMAT_MSG);
    WRAP((*out)->ops, cq_ops);
    (*out)->ops->read = read_reversed;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out, void *context) {
    int status = fabric_ops->domain(fabric, tcp, out, context);
    assert(status == 0);
    WRAP((*out)->ops, domain_ops), WRAP((*out)->mr, mr_ops);
    (*out)->ops->endpoint = open_endpoint, (*out)->ops->cq_open = open_queue, (*out)->mr->reg = register_region;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **out, void *context) {
    int status = REAL(fi_fabric, "1.1")(tcp->fabric_attr, out, context);
    assert(status == 0);
    WRAP((*out)->ops, fabric_ops);
    (*out)->ops->domain = open_domain;
    return 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **out) {
    int rules = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    if (rules & ~hints->domain_attr->mr_mode) return -FI_ENODATA;
    struct fi_info *wanted = REAL(fi_dupinfo, "1.3")(hints);
    wanted->fabric_attr->prov_name = "tcp";
    int status = REAL(fi_getinfo, "1.3")(version, "127.0.0.1", NULL, FI_SOURCE, wanted, &tcp);
    assert(status == 0);
    *out = REAL(fi_dupinfo, "1.3")(tcp);
    (*out)->fabric_attr->prov_name = strdup("verbs;ofi_rxm");
    (*out)->domain_attr->mr_mode = rules;
    return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo, "1.3")(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo, "1.3")(info); }
uint32_t fi_version(void) { return REAL(fi_version, "1.0")(); }
const char *fi_strerror(int code) { return REAL(fi_strerror, "1.0")(code); }
