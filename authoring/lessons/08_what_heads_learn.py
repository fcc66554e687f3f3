# %% [markdown] tags=["title"]
# # 08 · What heads learn
#
# > Mrs Okafor fed the hungry cat (twice), and the cat thanked Mrs O ...
#
# **GPT-2 has 144 heads, and nobody told any of them what to do. What do they do?**

# %% [markdown] tags=["slide"]
# We will find out in three steps, each harder to fool than the last. First **look** at the patterns, to get
# ideas. Then **score** every head, to turn an idea into a number. Then **intervene**: take the heads
# away, and see whether the model misses them.

# %% [markdown]
# *After this lesson (about 45 minutes, or with its optional part 55 minutes) you can find the heads that do a given job, and tell a finding from
# a coincidence. It builds on lessons 04 and 07.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import ROLES, hunt
from course_utils.models import Model, load_model

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

SEED = 0
induction_score = recall("induction_score")

# %% [markdown]
# ## Look
#
# <span class="in-jupyter">GPT-2 is a **download of 548 MB** if you have not run lesson 07.</span>

# %%
gpt2 = load_model("gpt2", attention=recall("attention"))
sentence = "Mrs Okafor fed the hungry cat (twice), and the cat thanked Mrs Okafor"

# %% [markdown] tags=["slide"]
# In the **atlas**, each thumbnail is one head's pattern, with a row of thumbnails for each block.

# %% [markdown]
# Click one to pin it. Point at a token to see whom it reads. Tab, the arrow keys and Enter do the same.

# %% tags=["explorer"]
show.atlas(gpt2, sentence, head=(5, 5))

# %% [markdown] tags=["slide"]
# Take a few minutes to browse, and try to find each of these.
#
# 1. A dark first column, and little else. That is the attention sink of lesson 07: a head with nothing to say here.
# 2. A line just under the diagonal. Each token reads the one before it.
# 3. A short line far below the diagonal, at the second "Mrs Okafor". There are two kinds. Point at the
#    second "ka" in head 3.0, and then in head 5.5. Which token does each read? The next section names both kinds.
#
# The eye is good at noticing, and bad at counting. It also sees one sentence at a time.

# %% [markdown]
# The atlas is yours to keep: in any notebook, `show.atlas(gpt2, "your text")` opens it.

# %% [markdown] tags=["slide"]
# ## Score
#
# A **head score** is the weight that a head puts where some rule says it should, on average. It is 1 for a head that
# follows the rule perfectly. You wrote one in lesson 04, and here are two more.
#
# | Score | In `A B C A B C`, the second `B` should read |
# |:--|:--|
# | previous token | the `A` just before it |
# | duplicate token | the first `B` |
# | induction | the first `C`, which is what came next last time |

# %% [markdown]
# ### Exercise: the previous-token score
#
# Write out which entries of a 4 by 4 pattern you need, and then find a way to take them at any size.
# You will not need `tokens`. It is there so that all three scores are called in the same way.

# %% tags=["exercise"]
from course_utils.core import previous_token_score

# %% [markdown] tags=["hints"]
# - You want `pattern[1, 0]`, `pattern[2, 1]`, `pattern[3, 2]` and so on. A loop will do.
# - Or use `t.diagonal(offset)`, the diagonal that is `offset` columns to the right of the main one. An offset can be negative.

# %% [markdown]
# ### Exercise: the duplicate-token score
#
# In `A B A A`, the score is the mean of two numbers: `pattern[2, 0]`, and `pattern[3, 0] + pattern[3, 2]`. Try it with no loop.

# %% tags=["exercise"]
from course_utils.core import duplicate_token_score

# %% [markdown] tags=["hints"]
# - `tokens[:, None] == tokens[None, :]` is True where a query and a key are the same token, and `.tril(-1)` keeps the part below the diagonal.
# - Multiply the pattern by that matrix, and add up. Divide by the number of its rows that have any True in them: `.any(dim=1).sum()`.

# %% [markdown] tags=["slide"]
# Which sequences should we score on? In English, "the token before" and "the adjective of this noun" are often
# the same token, so a score could not tell them apart. We take meaning away altogether: 50 random tokens, and then
# the same 50 again. To use the repeat, a head can go only by position, or by which token is which.

# %% tags=["varies"]
torch.manual_seed(SEED)
halves = torch.randint(1000, 20000, (11, 50))  # ordinary words and pieces of words
texts = torch.cat([halves, halves], dim=1)
finding, testing = texts[:3], texts[3:]  # the last eight are kept back for later
print(gpt2.decode(finding[0, :8]), "...")


# %%
def score_every_head(model: Model, score: Callable) -> Tensor:
    table = torch.zeros(12, 12)  # (block, head)
    for tokens in finding:
        for block, patterns in enumerate(model.patterns(tokens)):
            table[block] += torch.tensor([float(score(own, tokens)) for own in patterns])
    return table / len(finding)


def best(table: Tensor, n: int) -> list[tuple[int, int]]:
    """The (block, head) of the n highest scores."""
    return [divmod(int(index), 12) for index in table.flatten().topk(n).indices]


# %% [markdown] tags=["predict"]
# > **Predict.** Duplicate-token heads and induction heads both need an earlier copy of the query's token. Which of the two kinds can be in block 0: both, one or neither?

# %%
scores = {
    "induction": score_every_head(gpt2, induction_score),
    "previous token": score_every_head(gpt2, previous_token_score),
    "duplicate token": score_every_head(gpt2, duplicate_token_score),
}
induction = best(scores["induction"], 5)
previous = best(scores["previous token"], 6)
duplicate = best(scores["duplicate token"], 3)  # the cut-offs are ours: weaker heads remain


# %% tags=["explorer", "varies"]
def names(heads: list[tuple[int, int]]) -> str:
    return ", ".join(f"{block}.{head}" for block, head in heads)


def map_of(score: str) -> show.Picture:
    title = f"A few heads score highly for {score}, led by {names(best(scores[score], 3))}"
    return show.head_map(scores[score], title, unit="score")


print(f"Our groups, besides the induction heads: {names(previous)}; and {names(duplicate)}")
five = [(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)]
claim(
    f"The five best induction heads are {names(five)}.",
    sorted(induction) == five,
    about=[induction_score, previous_token_score, duplicate_token_score],
)
claim("The best duplicate-token heads are 0.5 and 3.0.", set(duplicate[:2]) == {(0, 5), (3, 0)})
claim("The best previous-token head is 4.11.", previous[0] == (4, 11))
claim("It is almost perfect.", scores["previous token"][4, 11], above=0.95)
show.explore(map_of, score=list(scores))

# %% tags=["quoted"]
{
    "The best of those is 4.11": previous[0] == (4, 11),
    "begin straight after it, in block 5": min(induction)[0],
}

# %% [markdown] tags=["explanation"]
# Only a duplicate-token head can, because matching a token with itself needs nothing from an earlier head. An induction head needs a previous-token head
# before it. The best of those is 4.11, and the induction heads begin straight after it, in block 5.

# %% [markdown] tags=["slide"]
# ## Intervene
#
# A pattern shows where a head looks. It does not show that anything uses what the head brings back. For that we ablate the
# head, as in lesson 04. `gpt2.without(heads)` is GPT-2 with those heads' outputs set to zero.

# %% [markdown] tags=["slide"]
# We measure the loss on the second half of some sequences that we kept back. A model that copies perfectly scores
# 0, and an even guess among GPT-2's 50,257 tokens scores log 50,257, or about 11. But removing *any* heads might hurt. So each score's best heads form a group, which gets a
# **control**: as many heads, from the same blocks, that are in none of our groups.


# %%
def loss_on_repeat(model: Model) -> float:
    losses = [cross_entropy(model.logits(tokens)[50:-1], tokens[51:]) for tokens in testing]
    return float(sum(losses) / len(losses))


def controls_for(heads: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """For each head, the next one along in its block that is not spoken for."""
    chosen = []
    for block, head in heads:
        while (block, head) in induction + duplicate + previous + chosen:
            head = (head + 1) % 12
        chosen.append((block, head))
    return chosen


# %% [markdown] tags=["predict"]
# > **Predict.** In lesson 04, ablating the previous-token head broke the circuit. Head 4.11 is GPT-2's best. How much of GPT-2's copying is lost without it? <span class="in-jupyter">(About 20 seconds.)</span>

# %%
groups = {
    "5 induction heads": induction,
    "3 duplicate-token heads": duplicate,
    "head 4.11 alone": previous[:1],
    "6 previous-token heads": previous,
}
loss = {"nothing": loss_on_repeat(gpt2)}
for name, heads in groups.items():
    loss[name] = loss_on_repeat(gpt2.without(heads))
    loss[f"control for {name}"] = loss_on_repeat(gpt2.without(controls_for(heads)))

# %% tags=["result", "varies"]
title = "Copying suffers when a job's best heads go together, but not when 4.11 goes alone"
x = "loss on the repeat, without these heads"
display(show.bars(loss, title, x=x, grey=set(loss) - set(groups)))

for name, times in [("5 induction", 8), ("3 duplicate-token", 1.5), ("6 previous-token", 1.1)]:
    ratio = loss[f"{name} heads"] / loss[f"control for {name} heads"]
    claim(f"The {name} heads matter more than their control.", ratio, above=times)
claim(
    "Losing 4.11 alone costs little.",
    loss["head 4.11 alone"] - loss["nothing"],
    below=0.2,
    about=[induction_score, previous_token_score, duplicate_token_score],
)

# %% [markdown] tags=["explanation"]
# Hardly any, though it puts almost all its weight on the previous token. The induction heads do pass the test: five heads of 144 do much of the copying.
# The other two groups beat their controls by far less, and by how much depends on the sequences<span class="in-jupyter"> (try another `SEED`)</span>.

# %% [markdown] tags=["slide"]
# The loss is a long way downstream of a head. For a closer look, we measure how well the five induction heads aim when previous-token heads are gone.

# %%
cuts = {"nothing": [], "4.11": previous[:1], "the other five": previous[1:]}
cuts |= {"all six": previous, "control for all six": controls_for(previous)}
aim = {}
for name, heads in cuts.items():
    table = score_every_head(gpt2.without(heads), induction_score)
    aim[name] = sum(table[head] for head in induction) / len(induction)

# %% tags=["result", "varies"]
title, others = "The previous-token heads cover for each other", list(aim)[::4]
x = "the induction heads' mean score, without these heads"
display(show.bars(aim, title, x=x, limit=1, grey=others))

first_to_go, last_to_go = aim["nothing"] - aim["4.11"], aim["the other five"] - aim["all six"]
claim(
    "4.11 is missed more once the others have gone.",
    last_to_go - first_to_go,
    above=0.03,
    about=[induction_score, previous_token_score, duplicate_token_score],
)
fallen_to = aim["all six"] / aim["control for all six"]
claim("Without all six, the induction score falls.", fallen_to, below=0.8)

# %% tags=["quoted"]
{"most of the induction score is left": aim["all six"] > aim["nothing"] / 2}

# %% [markdown] tags=["slide"]
# So GPT-2 has lesson 04's circuit, and several heads can play its first part. Even without the six best, most of the induction score is left, so weaker heads may be doing the job as well. This **redundancy** is usual in large models, and it is why an ablation that does no harm proves so little:
# it shows only that the other heads could cope. To find out whether a job matters, remove as many of the heads that do it as you can find, and compare with as many that do not.

# %% [markdown] tags=["slide"]
# ## Test a story
#
# People also report heads for grammar, such as one that takes a verb to its subject. To test such a story we need sentences whose
# answer we know. `hunt` makes 80 from templates. Each stops at the query, which should read one
# earlier token, at a distance that varies. In "the cat behind the table waited", "waited" should read "cat".


# %% tags=["varies"]
def marked(text: str, answer: int) -> str:
    pieces = gpt2.pieces(gpt2.encode(text))
    pieces[answer] = f"⟦{pieces[answer]}⟧".replace("⟦ ", " ⟦")
    return "".join(pieces)


subjects = hunt(gpt2, "verb to subject", seed=SEED)
print(*map(marked, subjects.texts[:4], subjects.answers), sep="\n")

# %% tags=["quoted"]
{"`hunt` makes 80": len(subjects.texts)}

# %% [markdown] tags=["slide"]
# A head's **guess** is the position that it reads most, leaving out the sink. The danger is that among 144
# candidates, one will do well by luck. The cure is to choose the winner on half of the sentences, and to test it on the
# other half, which is **held out**. Here the two halves even use different nouns and names.

# %% [markdown]
# ### Exercise: held-out accuracy
#
# `guesses[i, c]` is candidate `c`'s guess for example `i`. The number of examples is even. `.float()` turns True and False into 1 and 0, so that you can average them.

# %% tags=["exercise"]
from course_utils.core import held_out_accuracy

# %% [markdown] tags=["hints"]
# - `(guesses == answers[:, None]).float()` is a matrix with a 1 for each right guess.
# - Average its first half down the rows, and take the `argmax`. Then average that one column over the second half.

# %% [markdown] tags=["slide"]
# A high accuracy could still have a dull cause, so we add two controls.
#
# - **Position only.** If the answer is usually two tokens back, a head that always looks two back will seem to know grammar.
#   So rules such as "2 back" and "position 3" enter the same contest.
# - **Query swapped.** We replace the last token with "and". Wherever the head still finds the answer, it did not
#   need the verb.

# %% [markdown]
# In what `hunt` returns, `heads` holds each head's guess for each sentence, and `rules` holds each position rule's.


# %%
def test_story(role: str) -> dict:
    found, swapped = (hunt(gpt2, role, seed=SEED, query=query) for query in [None, " and"])
    winner, accuracy = held_out_accuracy(found.heads, found.answers)
    still_right = swapped.heads[:, winner] == found.answers
    accuracies = {
        "held out": accuracy,
        "position only": held_out_accuracy(found.rules, found.answers)[1],
        "query swapped": still_right[40:].float().mean(),  # on the held-out half
    }
    return {"hunt": found, "head": divmod(int(winner), 12), "accuracies": accuracies}


# %% [markdown] tags=["predict"]
# > **Predict.** The best head for "verb to subject" finds the subject in most held-out sentences. When we replace the verb with "and", does its accuracy fall almost to 0?

# %%
stories = {"verb to subject": test_story("verb to subject")}


# %% tags=["result", "varies"]
def show_stories() -> object:
    heads = {role: {"best head": names([story["head"]])} for role, story in stories.items()}
    return show.table({role: heads[role] | stories[role]["accuracies"] for role in stories})


display(show_stories())
held_out, by_position, swapped = stories["verb to subject"]["accuracies"].values()
claim(
    "The best head beats position alone.",
    held_out - by_position,
    above=0.1,
    about=held_out_accuracy,
)
claim("It often finds the subject with no verb.", swapped, above=0.2)

# %% tags=["quoted"]
{"finds the subject in most held-out sentences": held_out > 0.5}

# %% [markdown] tags=["explanation"]
# No. The verb helps, but the head often finds the subject without it. So it may be drawn to a kind of word, and this test does not show that it follows the *link* from a verb to its subject.

# %% [markdown] tags=["slide"]
# ## Optional: six more stories
#
# You can skip from here to the quiz. We put six other roles through the same test. <span class="in-jupyter">(About 25 seconds.)</span>

# %%
stories |= {role: test_story(role) for role in ROLES if role not in stories}
hunts = {role: story["hunt"] for role, story in stories.items()}

# %% tags=["result", "varies"]
heading = "the last token should read ⟦this⟧"
examples = {role: {heading: marked(h.texts[0], h.answers[0])} for role, h in hunts.items()}
display(show.table(examples), show_stories())

by_role = {role.split()[0]: story["accuracies"] for role, story in stories.items()}
lead = min(each["held out"] - each["position only"] for each in by_role.values())
drop = {role: each["held out"] - each["query swapped"] for role, each in by_role.items()}
clear = min(drop[role] for role in ["bracket", "quote", "pronoun", "surname"])
claim(
    "Every role has a head that beats position alone.", lead, above=0.1, about=held_out_accuracy
)
claim("Four roles depend on the query.", clear, above=0.45)
claim("The rare-word head does not.", drop["last"], below=0.25)

# %% [markdown] tags=["slide"]
# The heads for brackets, quotes, pronouns and names mostly stop when the query changes, while the rare-word head goes to the odd word from anywhere. The adjective head is in between, like the subject head.

# %% [markdown]
# But two controls cannot rule out every dull cause. Here is a third, for quotes: a rule that knows nothing of pairs, and just picks the latest earlier quote mark.


# %%
def latest_quote_mark(text: str) -> int:
    earlier = gpt2.pieces(gpt2.encode(text))[:-1]
    return max(position for position, piece in enumerate(earlier) if '"' in piece)


quotes = hunts["quote to its opening"]
by_rule = [latest_quote_mark(text) for text in quotes.texts]
claim(
    "That rule is right on all 80 sentences.",
    by_rule == quotes.answers.tolist(),
    about=held_out_accuracy,
)

# %% [markdown]
# So these sentences show only that the head finds a nearby quote mark, and not that it matches pairs. Nor have we ablated any of these heads.
# Browse the held-out sentences. Choose the brackets, and notice that a head can "find" the answer with very little of its weight.


# %% tags=["explorer", "varies"]
def one_sentence(role: str, example: int) -> show.Picture:
    found, head = hunts[role], stories[role]["head"]
    tokens, answer = gpt2.encode(found.texts[example]), found.answers[example]
    weights = gpt2.patterns(tokens)[head][-1]
    rival = weights.index_fill(0, torch.tensor([0, answer]), 0).max()  # the sink aside
    title = f"Head {names([head])} puts {weights[answer]:.2f} on the answer"
    return show.bars(
        zip(gpt2.pieces(tokens), weights),
        f"{title}, and {rival:.2f} on the next best (sink aside)",
        x="weight from the last token",
        limit=1,
        grey=set(gpt2.pieces(tokens)) - set(gpt2.pieces(tokens[answer][None])),
    )


show.explore(one_sentence, role=list(hunts), example=show.slider(40, 79, 40))

# %% [markdown]
# Finally, we count how many heads all ten of our tests have explained.

# %% [markdown] tags=["predict"]
# > **Predict.** Let us be generous. A head has a role if any of its three scores is over 0.3, or if it gets over 70% of any story's sentences right. How many of the 144 have one?

# %%
by_score = torch.stack(list(scores.values())).amax(dim=0).flatten() > 0.3
accuracies = [(h.heads == h.answers[:, None]).float().mean(dim=0) for h in hunts.values()]
by_hunt = torch.stack(accuracies).amax(dim=0) > 0.7

# %% tags=["result", "varies"]
counts = {"a high score": by_score.sum(), "a story only": (by_hunt & ~by_score).sum()}
counts["no role that we tested"] = (~by_hunt & ~by_score).sum()
title = "Most heads fit none of our ten roles"
display(show.bars(counts, title, x="number of heads", grey=["no role that we tested"]))
claim(
    "Over half of the heads have no role.",
    counts["no role that we tested"],
    above=72,
    about=[induction_score, previous_token_score, duplicate_token_score, held_out_accuracy],
)

# %% tags=["quoted"]
{"Fewer than half": (by_score | by_hunt).sum() < 72}

# %% [markdown] tags=["explanation"]
# Fewer than half. The heads with names are the ones that get into papers, because they are the ones that can be described. Whether
# the others are idle is the next lesson's question.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** You ablate one head, and the loss does not change. What have you learned?
# - [ ] The head has no effect on any later head
#   Head 4.11 nearly passed this test, and it feeds the induction heads. Others covered for it.
# - [x] The other heads can cope, on this text
#   Try other texts, and ablate similar heads together, before you say more.
# - [ ] The head puts all its weight on the sink
#   Head 4.11 was hardly missed, and it puts almost all its weight on the previous token.

# %% [markdown] tags=["quiz"]
# **2.** You try all 144 heads for a new role, and the best is right on 7 of your 10 sentences. What accuracy do you expect from it on new sentences of the same kind?
# - [ ] About 70%, as you measured
#   That figure is the best of 144 tries, on the very sentences that chose it.
# - [ ] Over 70%, as errors average out
#   More sentences make the measurement steadier, but they do not make the head better.
# - [x] Probably under 70%
#   Part of a winner's lead is luck, and luck does not carry over to new sentences.

# %% [markdown] tags=["quiz"]
# **3.** In `red fox ran red fox`, which token does an induction head read from the last "fox"?
# - [x] The word "ran"
#   It followed "fox" last time, so it is the best guess now.
# - [ ] The first "fox"
#   That is a duplicate-token head. Copying "fox" would not help to predict what follows it.
# - [ ] The last "red"
#   That is a previous-token head.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Look to get ideas, score to test them on every head, and ablate to learn whether they matter.
# - GPT-2 has previous-token, duplicate-token and induction heads, and several of each.
# - A story about a head needs held-out examples, and controls for its dull explanations. Our "subject head" often needed no verb.

# %% [markdown]
# ## Sources
#
# - Olsson et al., [In-context Learning and Induction Heads](https://arxiv.org/abs/2209.11895) (2022).
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022), for a whole circuit in this same model.
# - Clark et al., [What Does BERT Look at?](https://aclanthology.org/W19-4828/) (2019), for heads that follow grammar, in another model.
# - Jain and Wallace, [Attention is not Explanation](https://aclanthology.org/N19-1357/) (2019).
