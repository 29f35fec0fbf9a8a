"""The test users' end-to-end encryption, by matrix-nio and libolm.

Each line of standard input calls one method of the `Device` that has the request's access token.
"""

import base64
import json
import logging
import sys
import traceback
import uuid
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import nio  # type: ignore[import-not-found]
import olm  # type: ignore[import-not-found]

Json = dict[str, Any]

OPENER = build_opener(ProxyHandler({}))
CROSS_SIGNING_USAGES = ["master", "self_signing"]


def encode_for_signing(signed: Json) -> str:
    unsigned = {key: signed[key] for key in signed.keys() - {"signatures", "unsigned"}}
    return str(nio.Api.to_canonical_json(unsigned))


class Device:
    def __init__(self, base_url: str, token: str) -> None:
        self.base_url, self.token = base_url, token
        identity = self.request("GET", "account/whoami")
        self.user_id, self.device_id = identity["user_id"], identity["device_id"]
        store = nio.store.SqliteMemoryStore(self.user_id, self.device_id)
        self.machine = nio.crypto.Olm(self.user_id, self.device_id, store)
        # None unless room keys are being held back.
        self.held_messages: list[Json] | None = None
        self.signing_keys: Json = {}

    def request(self, method: str, path: str, body: Json | None = None) -> Any:
        url = f"{self.base_url}/_matrix/client/v3/{path}"
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        try:
            with OPENER.open(Request(url, data, headers, method=method), timeout=40) as response:
                return json.load(response)
        except HTTPError as error:
            if error.code == 404:
                return None
            raise

    def upload_keys(self) -> None:
        response = self.request("POST", "keys/upload", self.machine.share_keys())
        count = response["one_time_key_counts"]["signed_curve25519"]
        self.machine.handle_response(nio.KeysUploadResponse(0, count))

    def query_keys(self, users: list[str]) -> Any:
        return self.request("POST", "keys/query", {"device_keys": {user: [] for user in users}})

    def send_to_device(self, body: Json) -> None:
        self.request("PUT", f"sendToDevice/m.room.encrypted/{uuid.uuid4()}", body)

    def share_room_key(self, room: str) -> None:
        members = self.request("GET", f"rooms/{room}/members?not_membership=leave")["chunk"]
        users = [member["state_key"] for member in members]
        self.machine.handle_response(nio.KeysQueryResponse.from_dict(self.query_keys(users)))
        if missing := self.machine.get_missing_sessions(users):
            claims = {
                user: dict.fromkeys(ids, "signed_curve25519") for user, ids in missing.items()
            }
            response = self.request("POST", "keys/claim", {"one_time_keys": claims})
            self.machine.handle_response(nio.KeysClaimResponse.from_dict(response))
        session = self.machine.outbound_group_sessions.get(room)
        if session is None or session.expired:
            self.discard_room_key(room)
        session = self.machine.outbound_group_sessions[room]
        session.shared = False
        recipients, body = self.machine.share_group_session(
            room, users, ignore_unverified_devices=True
        )
        session.users_shared_with.update(recipients)
        session.shared = True
        if self.held_messages is not None:
            self.held_messages.append(body)
        elif recipients:
            self.send_to_device(body)

    def discard_room_key(self, room: str) -> None:
        self.machine.create_outbound_group_session(room)

    def hold_room_keys(self) -> None:
        self.held_messages = []

    def release_room_keys(self) -> None:
        for body in self.held_messages or []:
            self.send_to_device(body)
        self.held_messages = None

    def encrypt_event(self, room: str, event_type: str, content: Json) -> Json | None:
        """Returns None if `room` is not encrypted."""
        if self.request("GET", f"rooms/{room}/state/m.room.encryption/") is None:
            return None
        self.share_room_key(room)
        encrypted: Json = self.machine.group_encrypt(room, {"type": event_type, "content": content})
        if "m.relates_to" in content:
            encrypted["m.relates_to"] = content["m.relates_to"]
        return encrypted

    def decrypt_sync(self, batch: Json) -> Json:
        """Leaves an event encrypted if its key is missing or its message index was used before."""
        for message in batch.get("to_device", {}).get("events", []):
            self.machine.handle_to_device_event(nio.ToDeviceEvent.parse_event(message))
        for room, update in batch.get("rooms", {}).get("join", {}).items():
            for event in update["timeline"]["events"]:
                parsed = nio.Event.parse_event(json.loads(json.dumps(event)))
                if isinstance(parsed, nio.MegolmEvent) and (
                    decrypted := self.machine.decrypt_event(parsed, room)
                ):
                    event.update(type=decrypted.source["type"], content=decrypted.source["content"])
        return batch

    def encrypt_file(self, plaintext: str) -> Json:
        ciphertext, file = nio.crypto.encrypt_attachment(base64.b64decode(plaintext))
        return {"data": base64.b64encode(ciphertext).decode(), "file": file}

    def decrypt_file(self, ciphertext: str, file: Json) -> str:
        plaintext = nio.crypto.decrypt_attachment(
            base64.b64decode(ciphertext), file["key"]["k"], file["hashes"]["sha256"], file["iv"]
        )
        return base64.b64encode(plaintext).decode()

    def sign(self, usage: str, signed: Json) -> Json:
        key = self.signing_keys[usage]
        signature = {f"ed25519:{key.public_key}": key.sign(encode_for_signing(signed))}
        return {**signed, "signatures": {self.user_id: signature}}

    def create_identity(self) -> None:
        """Publishes cross-signing keys, and signs no device."""
        body = {}
        for usage in CROSS_SIGNING_USAGES:
            key = self.signing_keys[usage] = olm.PkSigning(olm.PkSigning.generate_seed())
            public_keys = {f"ed25519:{key.public_key}": key.public_key}
            unsigned = {"user_id": self.user_id, "usage": [usage], "keys": public_keys}
            body[f"{usage}_key"] = self.sign("master", unsigned)
        self.request("POST", "keys/device_signing/upload", body)

    def sign_device(self, device_id: str) -> None:
        device = self.query_keys([self.user_id])["device_keys"][self.user_id][device_id]
        body = {self.user_id: {device_id: self.sign("self_signing", device)}}
        failures = self.request("POST", "keys/signatures/upload", body)["failures"]
        if failures:
            raise ValueError(f"the homeserver rejected the signature: {failures}")

    def verify_cross_signing(self, user: str) -> int:
        """Verifies the signature chain of each device of `user`. Returns the device count."""
        keys = self.query_keys([user])
        self_signing, devices = keys["self_signing_keys"][user], keys["device_keys"][user].values()
        chain = [(keys["master_keys"][user], self_signing)]
        for signer, signed in chain + [(self_signing, device) for device in devices]:
            ((key_id, public_key),) = signer["keys"].items()
            signature = signed["signatures"][user][key_id]
            olm.ed25519_verify(public_key, encode_for_signing(signed), signature)
        return len(devices)


def main() -> None:
    logging.disable(logging.WARNING)
    devices: dict[str, Device] = {}
    for line in sys.stdin:
        request = json.loads(line)
        token = request["token"]
        try:
            if token not in devices:
                devices[token] = Device(request["base_url"], token)
            response = {"result": getattr(devices[token], request["method"])(*request["arguments"])}
        except Exception:  # noqa: BLE001 - The calling test fails, and the others continue.
            response = {"error": traceback.format_exc()}
        print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main()
