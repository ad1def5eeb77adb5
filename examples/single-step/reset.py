"""A workflow that always does the same thing. It makes no choice, so it records no decision."""

import secrets
import sys

import untaken


@untaken.tool(effect="irreversible", entities={"account_id": "accounts"}, mutation_id="message_id")
def send_reset_link(account_id: str) -> dict[str, str]:
    return {"message_id": f"msg_{secrets.token_hex(4)}"}


@untaken.workflow("password-reset", plan=["send_reset_link"], principal=lambda account_id: f"user:{account_id}")
def reset_password(account_id: str) -> None:
    send_reset_link(account_id)
    untaken.outcome("success")
    print(f"untaken show {untaken.run_id()}")


if __name__ == "__main__":
    reset_password(sys.argv[1])
