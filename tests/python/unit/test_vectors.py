"""Checks Python's codecs against tests/vectors."""

import json
import os
from pathlib import Path
from unittest import mock

import memlane
from cases import TestCase
from memlane._cuda.chunks import decode_chunks
from memlane._cuda.details import decode_details
from memlane._keys import messages as wire
from memlane._keys.key_text import format_key, parse_key
from memlane._keys.ticket import Ticket, decode_ticket, socket_address
from memlane._tensors.description import decode_description
from memlane._tensors.dtypes import BY_NAME

FOLDER = Path(__file__).parents[2] / "vectors"
KEYS, MESSAGES, COUNTERS, TENSORS = (
    json.loads((FOLDER / f"{name}.json").read_bytes())
    for name in ("keys", "messages", "counters", "tensors")
)
SEAL = bytes.fromhex(MESSAGES["seal"])


def grant_bytes(vector):
    return bytes.fromhex(MESSAGES["grantPrefix"]) + vector["json"].encode()


def decode_grant(vector):
    grant = wire.decode_answer(grant_bytes(vector), SEAL)
    is_cuda = grant.domain == "cuda_ipc"
    return grant, decode_details(grant, vector["descriptors"]).encode() if is_cuda else {}


def chunk_sizes(vector):
    payload = wire.check_answer(bytes.fromhex(vector["bytes"]), wire.Kind.BATCH)
    batch = (payload, [None] * vector["descriptors"])
    return [size for size, _ in decode_chunks(batch, vector["handleType"], vector["bytesLeft"])]


class Vectors(TestCase):
    def test_valid_keys(self):
        for vector in KEYS["valid"]:
            with self.subTest(vector["name"]):
                random = (bytes.fromhex(vector[name]) for name in ("service", "secret", "seal"))
                ticket = Ticket(vector["machine"], vector["network"], *random, vector["socketDir"])
                self.assertEqual(parse_key(vector["key"]), ticket)
                self.assertEqual(format_key(ticket), vector["key"])
                self.assertEqual(ticket.encode().hex(), vector["bytes"])
                address = socket_address(ticket.service, ticket.socket_dir)
                self.assertEqual(address, vector["address"])

    def test_a_listener_is_ignored(self):
        ticket = parse_key(KEYS["firstWithListener"]["key"])
        self.assertEqual(ticket, parse_key(KEYS["valid"][0]["key"]))

    def test_keys_with_whitespace_and_quotes(self):
        for text in KEYS["sameAsFirst"]:
            self.assertEqual(format_key(parse_key(text)), KEYS["valid"][0]["key"])

    def test_invalid_keys(self):
        for vector in KEYS["invalid"]:
            with self.subTest(vector["text"]), self.raises("INVALID_KEY", vector["problem"]):
                parse_key(vector["text"])

    def test_ticket_in_an_ipc_handle(self):
        vector = KEYS["ipcHandle"]
        ticket = decode_ticket(bytes.fromhex(vector["bytes"])[vector["ticketAt"] :])
        self.assertEqual(ticket.encode().hex(), vector["ticket"])

    def test_request(self):
        secret = bytes.fromhex(MESSAGES["secret"])
        self.assertEqual(wire.encode(wire.Kind.OPEN, secret).hex(), MESSAGES["open"])
        self.assertEqual(wire.decode_open(bytes.fromhex(MESSAGES["open"])), secret)

    def test_grants(self):
        for vector in MESSAGES["grants"]:
            with self.subTest(vector["name"]):
                grant, details = decode_grant(vector)
                self.assertEqual(wire.encode_grant(SEAL, grant), grant_bytes(vector))
                self.assertEqual(details, json.loads(vector["json"])["details"])

    def test_malformed_grants(self):
        for vector in MESSAGES["malformedGrants"]:
            with self.subTest(vector["name"]), self.raises("UNSUPPORTED"):
                decode_grant(vector)

    def test_batches(self):
        self.assertEqual(wire.encode(wire.Kind.NEXT_BATCH).hex(), MESSAGES["nextBatch"])
        for vector in MESSAGES["batches"]:
            self.assertEqual(chunk_sizes(vector), vector["sizes"])
        for vector in MESSAGES["malformedBatches"]:
            with self.subTest(vector["name"]), self.raises("UNSUPPORTED"):
                chunk_sizes(vector)

    def test_refusals(self):
        for vector in MESSAGES["refusals"]:
            with self.subTest(vector["name"]), self.raises(vector["code"]):
                wire.decode_answer(bytes.fromhex(vector["bytes"]), SEAL)

    def test_dtypes(self):
        table = [{"name": d.name, "bits": d.bits, "dlpack": [*d.dlpack]} for d in BY_NAME.values()]
        self.assertEqual(table, TENSORS["dtypes"])

    def test_tensors(self):
        memory = self.host(8192)
        memory.write(os.urandom(8192))
        for vector in TENSORS["valid"]:
            with self.subTest(vector["name"]):
                view = memory.view(**vector["tensor"], offset=vector["offset"])
                shared = memlane.share(view)
                message = wire.encode_grant(SEAL, shared._offer.grant)
                fields = json.loads(message[16:])
                self.assertEqual(message[4], vector["version"])
                self.assertEqual(fields["tensor"], vector["tensor"])
                self.assertEqual(fields["byteLength"], vector["byteLength"])
                tensor = memlane.open(shared.key).tensor()
                self.assertEqual((repr(tensor), tensor.strides), (repr(view), view.strides))
                self.assertEqual(tensor.read(), view.read())

    def test_unreadable_tensors(self):
        for vector in TENSORS["unreadable"]:
            with self.subTest(vector["name"]), self.raises("UNSUPPORTED", "cannot be read"):
                decode_description(vector["tensor"], TENSORS["unreadableByteLength"])

    def test_malformed_grants_of_tensors(self):
        for vector in TENSORS["malformedGrants"]:
            fields = {**json.loads(MESSAGES["grants"][0]["json"]), **vector["fields"]}
            shared = self.host().share()
            payload = shared._offer.seal + json.dumps(fields).encode()
            message = wire.encode(wire.Kind.GRANT, payload, vector["version"])
            posing = mock.patch.object(wire, "encode_grant", return_value=message)
            with self.subTest(vector["name"]), posing, self.raises("UNSUPPORTED"):
                memlane.open(shared.key)

    def test_counters(self):
        memory = self.host(8)
        for vector in COUNTERS:
            memory.write(bytes.fromhex(vector["before"]))
            memory.counter(0).add(int(vector["add"]))
            self.assertEqual(memory.read().hex(), vector["after"])
            self.assertEqual(memory.counter(0).read(), int(vector["value"]))
