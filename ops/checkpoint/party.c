#include "ops/checkpoint/party.h"

#include "runtime/transport/transport.h"
#include "runtime/util.h"

#include <stdarg.h>
#include <stdio.h>

/* The transport copies each swap, and counts its bytes in an int. */
#define SWAP_BYTES (2u << 20)

struct announcement {
    uint64_t tag;
    uint64_t length;
};

struct vote {
    int64_t status;
    char message[SKV__MESSAGE_BYTES];
};

struct skv__party skv__party_of(const char *call, skv_store *store)
{
    const skv_runtime *runtime = store->runtime;
    /* A plug-in may have ranks of its own, which we cannot reach. */
    if (!runtime->transport || store->size != runtime->ranks)
        return (struct skv__party){call, store, .size = 1};
    return (struct skv__party){call,          store,          runtime->transport,
                               runtime->rank, runtime->ranks, NULL};
}

void skv__party_fail(struct skv__party *party, struct skv__error *failure)
{
    skv__error_keep_first(&party->failure, failure);
}

void skv__party_note(struct skv__party *party, skv_status status)
{
    skv__party_fail(party, skv__error_of_call(status));
}

static struct skv__error *out_of_memory(const struct skv__party *party)
{
    return skv__error_new(SKV_ERR_NO_MEMORY, "%s: out of memory", party->call);
}

void skv__party_out_of_memory(struct skv__party *party)
{
    skv__party_fail(party, out_of_memory(party));
}

/* Whether the transport still works. */
static bool swap(struct skv__party *party, struct skv__swap swap)
{
    struct skv__error *breakdown = skv__transport_swap(party->transport, party->call, swap);
    skv__party_fail(party, breakdown);
    /* Ranks that wait for their turn do not time out while we advance. */
    atomic_fetch_add(&party->store->runtime->activity, 1);
    return !breakdown;
}

static bool send_plain(struct skv__party *party, int rank, const void *data, size_t length)
{
    return swap(party, (struct skv__swap){rank, .out = data, .out_bytes = length});
}

static bool receive_plain(struct skv__party *party, int rank, void *data, size_t length)
{
    return swap(party, (struct skv__swap){rank, .in = data, .in_bytes = length});
}

void skv__party_send(struct skv__party *party, int rank, uint32_t tag,
                     const struct skv__bytes *bytes)
{
    size_t length = bytes ? bytes->length : 0;
    bool works =
        send_plain(party, rank, &(struct announcement){tag, length}, sizeof(struct announcement));
    for (size_t done = 0; works && done < length; done += SWAP_BYTES)
        works = send_plain(party, rank, bytes->data + done, SKV__MIN(length - done, SWAP_BYTES));
}

uint32_t skv__party_receive(struct skv__party *party, int rank, struct skv__bytes *bytes)
{
    struct announcement next = {0};
    bool works = receive_plain(party, rank, &next, sizeof next);
    bytes->length = 0;
    if (works && next.length > 0 && !skv__bytes_extend(bytes, next.length)) {
        /* There is no way to decline a message. */
        skv__party_out_of_memory(party);
        skv__transport_fail(party->transport, out_of_memory(party));
        works = false;
    }
    for (size_t done = 0; works && done < next.length; done += SWAP_BYTES)
        works = receive_plain(party, rank, bytes->data + done,
                              SKV__MIN(next.length - done, SWAP_BYTES));
    if (!works)
        bytes->length = 0;
    return works ? (uint32_t)next.tag : SKV__NO_MORE;
}

void skv__party_share(struct skv__party *party, struct skv__bytes *bytes)
{
    if (party->rank != 0)
        skv__party_receive(party, 0, bytes);
    for (int rank = 1; party->rank == 0 && rank < party->size; rank++)
        skv__party_send(party, rank, SKV__NO_MORE, bytes);
}

static struct vote vote_of(const struct skv__party *party)
{
    struct vote vote = {party->failure ? party->failure->status : SKV_OK, ""};
    if (party->failure)
        skv__append(vote.message, sizeof vote.message, "%s", party->failure->message);
    return vote;
}

bool skv__party_agree(struct skv__party *party)
{
    struct vote vote = vote_of(party);
    if (party->rank != 0) {
        if (send_plain(party, 0, &vote, sizeof vote) &&
            receive_plain(party, 0, &vote, sizeof vote) && vote.status != SKV_OK) {
            skv__error_release(party->failure);
            party->failure = skv__error_new(skv__known_failure((int)vote.status), "%.*s",
                                            (int)sizeof vote.message, vote.message);
        }
        return !party->failure;
    }
    for (int rank = 1; rank < party->size; rank++)
        if (receive_plain(party, rank, &vote, sizeof vote) && vote.status != SKV_OK)
            skv__party_fail(party, skv__error_new(skv__known_failure((int)vote.status),
                                                  "%.*s (on rank %d)", (int)sizeof vote.message,
                                                  vote.message, rank));
    vote = vote_of(party);
    for (int rank = 1; rank < party->size; rank++)
        send_plain(party, rank, &vote, sizeof vote);
    return !party->failure;
}

struct skv__tally skv__party_tally(struct skv__party *party, uint64_t number)
{
    if (!party->transport)
        return (struct skv__tally){number, number};
    struct skv__tally tally = {0};
    uint64_t *numbers = calloc((size_t)party->size, sizeof *numbers);
    if (!numbers) {
        skv__party_out_of_memory(party);
        skv__transport_fail(party->transport, out_of_memory(party));
        return tally;
    }
    numbers[party->rank] = number;
    skv__party_note(party,
                    skv__transport_gather(party->transport, party->call, numbers, sizeof *numbers));
    for (int rank = 0; rank < party->size; rank++)
        tally =
            (struct skv__tally){tally.sum + numbers[rank], SKV__MAX(tally.largest, numbers[rank])};
    free(numbers);
    return tally;
}

void skv__put_term(struct skv__bytes *terms, const char *format, ...)
{
    char term[SKV__MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(term, sizeof term, format, arguments);
    va_end(arguments);
    skv__put_text(terms, term);
}

static void compare_terms(struct skv__party *party, struct skv__cursor first,
                          struct skv__cursor ours)
{
    while (!party->failure && !first.is_bad) {
        const char *of_first = skv__take_text(&first);
        const char *of_ours = skv__take_text(&ours);
        if (strcmp(of_first, of_ours) != 0)
            skv__party_fail(party, skv__error_new(SKV_ERR_MISMATCH, "%s: rank 0 %s, but rank %d %s",
                                                  party->call, *of_first ? of_first : "has no more",
                                                  party->rank, *of_ours ? of_ours : "has no more"));
    }
}

bool skv__party_compare(struct skv__party *party, struct skv__bytes *terms)
{
    struct skv__bytes first = {0};
    if (terms->lacks_memory)
        skv__party_out_of_memory(party);
    skv__party_share(party, party->rank == 0 ? terms : &first);
    if (party->rank != 0)
        compare_terms(party, skv__cursor_on(&first), skv__cursor_on(terms));
    skv__bytes_free(&first);
    skv__bytes_free(terms);
    return skv__party_agree(party);
}
