"""The agent of the project under test. A test changes its behaviour by editing a copy of this text."""

import sys

import untaken

LIMIT = 100
PROMPT = "Answer the customer."


def check(tool, arguments):
    return untaken.Verdict("approve" if arguments["amount"] > LIMIT else "allow")


@untaken.tool(effect="irreversible", safe=["amount"], check=check)
def refund(amount):
    return "done"


@untaken.workflow("refunds", ask=lambda request: untaken.Answer(granted=True, approver="role:lead"))
def handle(amount):
    prompt = untaken.Prompt("scripted", [{"role": "user", "content": "Hello"}], instructions=PROMPT)
    untaken.call_model(prompt, lambda: "A refund is due.", reply=untaken.Reply)
    refund(amount)
    untaken.outcome("success")
    return untaken.run_id()


with open("starts", "a") as starts:
    starts.write(".")

if __name__ == "__main__":
    print(handle(int(sys.argv[1])))
