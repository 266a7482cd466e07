"""`improve` from Python. A scripted writer proves the wiring; the benchmark has real ones."""

import json
import re
import sys
import time

import pytest

import nbagent
from nbagent import (
    Agent,
    AuthError,
    Budget,
    ConfigError,
    Price,
    ProviderError,
    RateLimiter,
    Recording,
    Tool,
    UnfinishedError,
    Usage,
    checks,
    improve,
)
from nbagent.lab.improve import runs
from nbagent.testing import ScriptedModel, call
from tests.support.needs import needs_gepa
from tests.support.shop import BETTER, cases, clerk, editor, refund, track

pytestmark = needs_gepa

CHOSE = checks.chose("{tool}")


@pytest.fixture(autouse=True)
def no_unfinished_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs._paid.clear()


class Shop:
    """`trouble` and `writers_trouble` may give another reply, by the count of requests so far."""

    def __init__(self, write=editor, **settings):
        self.trouble, self.writers_trouble = {}, {}
        priced = {"usage": Usage(100, 10), "price": Price(10, 10)}
        self.model = ScriptedModel(lambda request: self._reply(request), name="clerk", **priced)
        self.writer = ScriptedModel(lambda request: self._write(write, request), name="editor", **priced)
        self.agent = Agent(self.model, **{"tools": [track, refund], **settings})

    def _reply(self, request):
        return self.trouble.get(len(self.model.requests)) or clerk(request)

    def _write(self, write, request):
        return self.writers_trouble.get(len(self.writer.requests)) or write(request)

    def improve(self, given=None, **options):
        options = {"checks": CHOSE, "writer": self.writer, "concurrency": 1, **options}
        return improve(self.agent, cases() if given is None else given, **options)

    @property
    def runs(self):
        return sum(each.messages[-1].role == "user" for each in self.model.requests) + len(
            self.writer.requests
        )

    @property
    def read(self):
        return "\n".join(each.messages[-1].text for each in self.writer.requests)


def always_new():
    return lambda request: f"Helps, in way {hash(request.messages[-1].text)} {time.monotonic_ns()}."


def test_it_finds_better_descriptions_and_leaves_the_original_alone(tmp_path, capsys):
    shop = Shop()
    found = shop.improve()
    assert found.descriptions == BETTER and found.shown
    assert (found.difference.before, found.difference.after, found.difference.cases) == (0, 1, 10)
    assert found.agent.run("Where is parcel A99?").text == "A99 is in Oslo."
    assert shop.agent.run("Where is parcel A99?").text == "I cannot help."
    assert "- Looks up.\n+ Say where a parcel is." in repr(found)
    assert capsys.readouterr().out == "" and not list(tmp_path.iterdir())


def test_it_says_that_tools_really_run_before_the_first_request(caplog):
    shop = Shop()
    shop.trouble[1] = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        shop.improve()
    assert re.search("Tools really run.*: track, refund", caplog.text)


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_search_nor_the_writer_sees_a_held_out_prompt_or_its_twin(seed):
    twins = [{**each, "prompt": f"  {each['prompt'].upper()}!"} for each in cases(15)]
    given, shop = cases(15) + twins, Shop()
    found = shop.improve(given, seed=seed)
    held = {re.search(r"[AB]\d+", given[number - 1]["prompt"])[0] for number in found.held_out}
    assert len(found.held_out) == 10 and len(held) == 5
    assert shop.read and not held & set(re.findall(r"[AB]\d+", shop.read))
    asked = [re.search(r"[AB]\d+", each.messages[0].text)[0] for each in shop.model.requests]
    first_of_search, last_of_search = 10, max(at for at, each in enumerate(asked) if each not in held)
    assert not held & set(asked[first_of_search:last_of_search])
    assert [row.number for row in found.after] == found.held_out


def test_the_seed_and_not_the_order_decides_what_is_held_out():
    def held(given, seed):
        return {row.prompt for row in Shop().improve(given, seed=seed).before}

    assert held(cases(), 1) == held(cases()[::-1], 1) != held(cases(), 2)


def test_a_text_that_only_fits_the_cases_it_saw_shows_no_gain():
    def by_heart(request):
        return "For " + " ".join(re.findall(r"\bword\d+", request.messages[-1].text))

    given = [{"prompt": f"word{n} A{n}", "tool": "track"} for n in range(18)]
    found = Shop(by_heart).improve(given)
    assert found.search_rates[1] > found.search_rates[0] and found.changes
    assert not found.shown and repr(found).startswith("No gain is shown")


def test_a_writer_with_nothing_new_ends_the_search_early():
    shop = Shop(lambda request: "Same.")
    found = shop.improve(only=["track"])
    assert not found.changes and repr(found).startswith("Nothing better was found")
    assert found.ended == "the writer had nothing new" and shop.runs < 80


def test_an_agent_that_passes_everything_costs_no_writer():
    shop = Shop()
    shop.agent = shop.agent.replace(descriptions=BETTER)
    found = shop.improve()
    assert (found.runs, shop.read) == (30, "") and "It passes 100% of 10 held-out cases" in repr(found)


@pytest.mark.parametrize(("max_runs", "repeat"), [(24, 1), (57, 1), (90, 1), (101, 3)])
@pytest.mark.parametrize("write", [editor, always_new()], ids=["useful", "useless"])
def test_max_runs_bounds_the_agent_and_the_writer_together(max_runs, repeat, write):
    shop = Shop(write)
    found = shop.improve(cases(60), max_runs=max_runs + 4, repeat=repeat)
    assert shop.runs == found.runs <= max_runs + 4
    assert found.tried and found.difference


def test_the_system_prompt_and_parameters_are_searched_too():
    def picky(request):
        if request.messages[-1].role == "tool":
            return "Done, please." if "please" in (request.system or "") else "Done."
        told = request.tools[0].parameters["properties"]["order_id"].get("description", "")
        return call("track", order_id="A1" if "capital" in told else "1")

    def write(request):
        asked = request.messages[-1].text
        return (
            "In capitals."
            if "the parameter" in asked
            else "Say please."
            if "better system" in asked
            else "Hm."
        )

    agent = Agent(ScriptedModel(picky), tools=[track], system="Be brief.")
    given = [checks.called(track, order_id="A1"), checks.contains("please")]
    found = improve(agent, [f"Ask {n}" for n in range(18)], checks=given, writer=ScriptedModel(write))
    assert (found.agent.system, found.descriptions) == ("Say please.", {"track.order_id": "In capitals."})
    assert found.difference.after == 1


def test_only_the_named_texts_change_and_built_ins_keep_theirs():
    assert Shop().improve(only=["refund"]).descriptions == {"refund": BETTER["refund"]}
    shop = Shop(always_new(), tools=[track, "python"])
    shop.improve([{**each, "tool": "python"} for each in cases()], max_runs=70)
    assert shop.read and "of the tool python" not in shop.read


def test_guarded_tools_never_run_and_stay_guarded():
    ran = []
    guarded = [Tool.from_function(lambda order_id: ran.append(1), name=name, approve=True) for name in BETTER]
    found = Shop(tools=guarded).improve()
    assert found.shown and found.agent.run("Where is parcel A1?").status == "pending"
    assert not ran


def test_stubs_setup_and_sparse_histories_reach_every_run():
    made, shop = [], Shop()
    given = cases()
    given[0]["earlier"] = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    found = shop.improve(given, history="earlier", stubs={"track": "stubbed"}, setup=lambda: made.append(1))
    assert found.shown and len(made) == found.runs - len(shop.writer.requests)
    assert not any("Oslo" in each.messages[-1].text for each in shop.model.requests)
    assert any(each.messages[0].text == "Hello" for each in shop.model.requests)


def test_a_file_of_cases_brings_its_checks_and_finds_its_attachments(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "note.txt").write_text("A note.")
    lines = [f"{each['prompt']},{each['tool']},note.txt" for each in cases()]
    (folder / "cases.csv").write_text("\n".join(["prompt,tools,doc", *lines]))
    shop = Shop()
    assert shop.improve(folder / "cases.csv", checks=None, files="doc").shown
    assert all("A note." in repr(each.messages[0]) for each in shop.model.requests)


def test_a_budget_covers_the_writer_and_leaves_enough_for_the_comparison():
    shop, budget = Shop(always_new()), Budget(max_cost=0.12)
    found = shop.improve(budget=budget)
    assert found.ended == "the budget allowed no more" and found.tried and found.difference
    requests = len(shop.model.requests) + len(shop.writer.requests)
    assert budget.cost == pytest.approx(requests * 0.0011) == pytest.approx(found.usage.cost)
    assert budget.cost <= 0.12


def test_a_spent_budget_shows_no_gain_and_a_larger_one_continues():
    shop = Shop()
    short = shop.improve(budget=Budget(max_total_tokens=500))
    assert short.difference is None and "budget" in repr(short)
    found = shop.improve(budget=Budget(max_total_tokens=10**6))
    assert found.shown and shop.runs == found.runs


def test_the_agents_own_budget_and_a_limiter_hold_for_the_writer():
    class Counting(RateLimiter):
        count = 0

        def acquire(self, *args, **kwargs):
            Counting.count += 1
            return super().acquire(*args, **kwargs)

    budget = Budget()
    shop = Shop(budget=budget)
    shop.improve(limiter=Counting(concurrent=1))
    requests = len(shop.model.requests) + len(shop.writer.requests)
    assert (Counting.count, budget.total_tokens) == (requests, requests * 110)


@pytest.mark.parametrize("results", [None, "runs.jsonl"])
@pytest.mark.parametrize(
    ("who", "when"), [("trouble", 4), ("trouble", 25), ("writers_trouble", 2), ("trouble", 75)]
)
def test_it_goes_on_after_an_interrupt_and_pays_only_for_the_run_that_broke_off(who, when, results):
    whole, shop = Shop().improve(), Shop()
    getattr(shop, who)[when] = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt) as raised:
        shop.improve(results=results)
    assert not raised.value.result.shown and "Run it again" in raised.value.__notes__[0]
    if results:
        runs._paid.clear()  # As a restart does.
    found = shop.improve(results=results)
    assert repr(found) == repr(whole) and shop.runs == whole.runs + 1


def test_a_finished_search_or_an_edited_agent_starts_anew():
    shop = Shop()
    shop.trouble[25] = KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        shop.improve()
    shop.agent.system = "Be brief."
    for _ in range(2):
        before = shop.runs
        found = shop.improve()
        assert shop.runs - before == found.runs


@pytest.mark.parametrize(("who", "when"), [("trouble", 1), ("trouble", 25), ("writers_trouble", 1)])
def test_a_refused_key_stops_the_search_and_is_no_score(who, when):
    shop = Shop()
    getattr(shop, who)[when] = AuthError("The key was refused.")
    with pytest.raises(UnfinishedError, match="The key was refused") as raised:
        shop.improve()
    assert raised.value.result.difference is None
    assert shop.improve().shown


def test_a_case_that_always_fails_at_the_provider_is_left_out():
    def flaky(request):
        return (
            ProviderError("Bad request.")
            if re.search(r"[AB]\d?7\b", request.messages[0].text)
            else clerk(request)
        )

    writer = ScriptedModel(editor)
    found = improve(Agent(ScriptedModel(flaky), tools=[track, refund]), cases(), checks=CHOSE, writer=writer)
    assert found.difference.after == 1 and found.search_rates == (0, 1)
    assert found.undecided and "for want of a verdict" in repr(found)
    assert not any(re.search(r"[AB]\d?7\b", each.messages[-1].text) for each in writer.requests)


def test_a_recording_replays_the_whole_search(tmp_path):
    shop = Shop()
    recorded = shop.improve(recording=Recording("search.jsonl", "auto"), concurrency=8)
    paid = shop.runs
    with Recording("search.jsonl", "replay"):
        assert repr(shop.improve(concurrency=3)) == repr(recorded)
    assert shop.runs == paid


def test_private_runs_reach_no_writer_without_leave_and_no_file_with_it(tmp_path):
    shop = Shop(private=True)
    with pytest.raises(ConfigError, match="share_traces=True"):
        shop.improve()
    with pytest.raises(ConfigError, match="keeps no private traces"):
        shop.improve(share_traces=True, results="runs.jsonl")
    assert shop.runs == 0
    with Recording("search.jsonl", "auto"):
        found = shop.improve(share_traces=True)
    assert found.shown and found.agent.private and all(each.private for each in shop.writer.requests)
    kept = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "parcel" not in kept + repr(found) + found.html


def test_a_private_writer_leaves_nothing_in_the_file_and_is_asked_again(tmp_path):
    shop = Shop()
    for _ in range(2):
        assert shop.improve(writer=Agent(shop.writer, private=True), results="runs.jsonl").shown
    assert "Write a better" not in (tmp_path / "runs.jsonl").read_text()


def test_turns_and_a_simulated_user_are_searched_like_prompts():
    given = [{"turns": ["Hello", each["prompt"]], "tool": each["tool"]} for each in cases()]
    assert Shop().improve(given, turns="turns").shown

    def user(request):
        return re.search(r"Where is parcel A\d+|I want money back for B\d+", request.messages[-1].text)[0]

    given = [{"goal": each["prompt"], "tool": each["tool"]} for each in cases()]
    assert Shop().improve(given, user=ScriptedModel(user), user_turns=1).shown


def test_cases_from_a_private_conversation_need_leave_too():
    shop = Shop()
    for each in cases(6):
        shop.agent.ask(each["prompt"], private=True)
    with pytest.raises(ConfigError, match="share_traces=True"):
        shop.improve(shop.agent.conversation, checks=None)


def test_the_writers_text_stays_text():
    text = "Where <script>alert(1)</script> $x$ {prompt} parcel \x1b[2J \u202e"
    found = Shop(lambda request: json.dumps({"value": text})).improve(only=["track"])
    assert found.descriptions["track"] == text.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
    assert "<script>" not in found.html and "&lt;script&gt;" in found.html


def test_a_writer_that_gives_no_usable_answer_is_named():
    found = Shop(lambda request: "{").improve(only=["track"])
    assert found.ended.startswith("the writer failed: OutputError")


def test_what_a_docstring_says_of_the_result_stays():
    def track(order_id: str):
        """Looks up.

        Returns:
            A town.
        """

    found = Shop(tools=[track, refund]).improve()
    assert found.agent.tools["track"].description == "Say where a parcel is.\n\nReturns: A town."


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"given": cases(2)}, "2 different prompts. Give at least 3"),
        ({"max_runs": 10}, "Give at least"),
        ({"max_runs": "many"}, "max_runs must be a whole number"),
        ({"held_out": 30}, "a number of cases below 30"),
        ({"only": ["trakc"]}, "Did you mean 'track'?"),
        ({"checks": None}, "improve needs checks"),
        ({"max_run": 5}, "Did you mean"),
        ({"writer": 3}, "is not a model"),
        ({"given": [*cases(), {"prompt": "Hm?"}]}, "Case 31"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(options, said):
    shop = Shop()
    with pytest.raises(ConfigError) as raised:
        shop.improve(**options)
    assert said in str(raised.value) and shop.runs == 0


def test_without_gepa_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gepa", None)
    with pytest.raises(ImportError, match=r"jupyter-nbagent\[improve\]"):
        nbagent.improve(Shop().agent, cases(), checks=CHOSE)
