/* The MPI requests that the progress thread has pending. */
#include "runtime/transport/state.h"

#include "runtime/util.h"

static bool make_room(struct skv__transport *transport)
{
    if (transport->transfer_count < transport->transfer_capacity)
        return true;
    size_t capacity = transport->transfer_capacity ? 2 * (size_t)transport->transfer_capacity : 64;
    if (!skv__resize_array(&transport->requests, capacity, sizeof(MPI_Request)) ||
        !skv__resize_array(&transport->transfers, capacity, sizeof(struct transfer)) ||
        !skv__resize_array(&transport->finished, capacity, sizeof(int)) ||
        !skv__resize_array(&transport->statuses, capacity, sizeof(MPI_Status)))
        return false;
    transport->transfer_capacity = (int)capacity;
    return true;
}

bool skv__transfer_post(struct skv__transport *transport, struct transfer transfer, void *data)
{
    if (!make_room(transport)) {
        skv__transport_out_of_memory(transport);
        return false;
    }
    bool incoming = transfer.kind == PACKET_IN || transfer.kind == CHUNK_IN;
    int tag = transfer.kind == PACKET_IN || transfer.kind == PACKET_OUT ? TAG_PACKET : TAG_CHUNK;
    MPI_Comm comm = transport->world.comm;
    MPI_Request *request = &transport->requests[transport->transfer_count];
    int bytes = (int)transfer.bytes;
    int result = incoming ? MPI_Irecv(data, bytes, MPI_BYTE, transfer.rank, tag, comm, request)
                          : MPI_Isend(data, bytes, MPI_BYTE, transfer.rank, tag, comm, request);
    if (result != MPI_SUCCESS) {
        skv__transport_fail(
            transport,
            skv__mpi_error(transport->world.rank, incoming ? "MPI_Irecv" : "MPI_Isend", result));
        return false;
    }
    transport->transfers[transport->transfer_count++] = transfer;
    if (!incoming)
        atomic_fetch_add(&transport->bytes_sent, transfer.bytes);
    return true;
}

static void finish(struct skv__transport *transport, struct transfer transfer, MPI_Status status)
{
    int bytes = 0;
    switch (transfer.kind) {
    case PACKET_IN:
        transport->listening = false;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        atomic_fetch_add(&transport->bytes_received, (size_t)bytes);
        skv__receive_packet(transport, status.MPI_SOURCE, (size_t)bytes);
        break;
    case CHUNK_IN:
        atomic_fetch_add(&transport->bytes_received, transfer.bytes);
        skv__receive_chunk(transport, &transfer);
        break;
    case PACKET_OUT:
        transport->peers[transfer.rank].packets_in_flight--;
        skv__pool_free(transfer.object);
        break;
    case CHUNK_OUT:
        skv__message_drop(transfer.object);
        break;
    }
}

static void forget_finished(struct skv__transport *transport)
{
    int kept = 0;
    for (int i = 0; i < transport->transfer_count; i++) {
        if (transport->requests[i] != MPI_REQUEST_NULL) {
            transport->requests[kept] = transport->requests[i];
            transport->transfers[kept++] = transport->transfers[i];
        }
    }
    transport->transfer_count = kept;
}

bool skv__transfers_test(struct skv__transport *transport)
{
    int count = 0;
    if (transport->transfer_count == 0)
        return false;
    int result = MPI_Testsome(transport->transfer_count, transport->requests, &count,
                              transport->finished, transport->statuses);
    if (result != MPI_SUCCESS) {
        for (int i = 0; result == MPI_ERR_IN_STATUS && i < count; i++)
            if (transport->statuses[i].MPI_ERROR != MPI_SUCCESS)
                result = transport->statuses[i].MPI_ERROR;
        skv__transport_fail(transport, skv__mpi_error(transport->world.rank, "a transfer", result));
        return false;
    }
    if (count == MPI_UNDEFINED || count == 0)
        return false;
    /* Finishing one may post more, which moves the arrays but keeps their contents. */
    for (int i = 0; i < count; i++)
        finish(transport, transport->transfers[transport->finished[i]], transport->statuses[i]);
    forget_finished(transport);
    return true;
}

void skv__transfers_cancel_receives(struct skv__transport *transport)
{
    for (int i = 0; i < transport->transfer_count; i++) {
        MPI_Request *request = &transport->requests[i];
        if (transport->transfers[i].kind != PACKET_IN && transport->transfers[i].kind != CHUNK_IN)
            continue;
        if (*request != MPI_REQUEST_NULL) {
            MPI_Cancel(request);
            MPI_Request_free(request);
        }
        transport->transfers[i].object = NULL;
    }
    int kept = 0;
    for (int i = 0; i < transport->transfer_count; i++) {
        if (transport->transfers[i].object) {
            transport->requests[kept] = transport->requests[i];
            transport->transfers[kept++] = transport->transfers[i];
        }
    }
    transport->transfer_count = kept;
}
