"""The agent that Agent Lightning 1.x starts for each rollout. Words in its script choose what it does."""

import json
import os
import urllib.request


def post(url, body):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['AGL_KEY']}"}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)


class Agent:
    def run(self):
        script = os.environ["SCRIPT"]
        messages = [{"role": "user", "content": script}]
        request = {"messages": messages, "stream": "[stream]" in script}
        while True:
            response = post(f"{os.environ['AGL_OPENAI_BASE_URL']}/chat/completions", request)
            if response["choices"][0]["finish_reason"] != "tool_calls":
                break
            messages.append({"role": "tool", "content": "4"})
        if "[returns]" not in script:
            post(os.environ["AGL_EVENT_URL"], {"event_type": "reward", "data": {"value": 1.0}})
        return 1.0
