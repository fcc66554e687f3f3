# %% [markdown] tags=["title"]
# # 04 · Induction circuits
#
# > Mrs Okafor Lindqvist fed the cat, and the cat thanked Mrs Okafor ...
#
# **How can a model finish a name that it has never seen before?**

# %% [markdown] tags=["3h", "slide"]
# You knew the next word, and not from memory. You looked back for "Okafor", and took what came after
# it. The rule is **A B ... A → B**, and it is called **induction**. It works for any A and B, so it
# is a way of learning from the sequence at hand, called **in-context learning**.

# %% [markdown]
# You will wire it by hand, and then see whether training discovers the same wiring.
#
# *After this lesson (about 50 minutes) you can set a head's matrices by hand, find its job in a trained
# model, and show that the model depends on it. It builds on lessons 01 to 03.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import TinyModel, repeated_phrases, train

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

SEED = 0
one_head = recall("one_head")
multi_head_attention = recall("multi_head_attention")

# %% [markdown] tags=["3h", "slide"]
# ## A stream with four sections
#
# To set matrices by hand, we need to know what every dimension means. So we divide each token's vector in the residual stream into four
# sections. `token` and `position` are **one-hot** vectors, which are all 0 but for a single 1 whose place is the message. `previous` and `guess` start out empty,
# for heads to write in.

# %% [markdown]
# Each section's name stands for its **selector**, a matrix of 0s and 1s that picks out its dimensions. Here is the idea,
# for a vector of four numbers with a section in the last two.

# %% tags=["slide"]
selector = torch.tensor([[0.0, 0.0], [0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
print("vector @ selector reads the section: ", torch.tensor([5.0, 6.0, 7.0, 8.0]) @ selector)
print("pair @ selector.T writes to it alone:", torch.tensor([7.0, 8.0]) @ selector.T)

# %% [markdown]
# The four selectors are just the identity matrix, cut into four groups of columns. With them, `lay_out` writes each word's token and position into its vector.


# %%
def lay_out(words: list[str]) -> tuple[Tensor, list[str], tuple[Tensor, ...]]:
    """The vectors, the vocabulary, and the four selectors."""
    vocabulary = list(dict.fromkeys(words))  # each word once
    sizes = [len(vocabulary), len(words), len(vocabulary), len(vocabulary)]
    token, position, previous, guess = torch.eye(sum(sizes)).split(sizes, dim=1)
    one_hots = torch.tensor([[float(word == v) for v in vocabulary] for word in words])
    x = one_hots @ token.T + torch.eye(len(words)) @ position.T
    return x, vocabulary, (token, position, previous, guess)


words = ["•", "A", "B", "C", "A"]  # the dot marks the start
x, vocabulary, (token, position, previous, guess) = lay_out(words)


# %% tags=["result"]
def show_stream(x: Tensor, title: str) -> show.Picture:
    sections = {"token": token, "position": position, "previous": previous, "guess": guess}
    columns = dict.fromkeys(sections, vocabulary) | {"position": range(len(words))}
    tables = {name: (x @ section).round(decimals=2) for name, section in sections.items()}
    return show.matrices(tables, title, rows=words, columns=columns)


show_stream(x, "At the start, a vector holds only its own token and position")

# %% [markdown] tags=["3h", "slide"]
# ## Wire it by hand
#
# In `• A B C A` (the dot marks the start), the last token's `guess` should become B. The obvious head matches tokens with
# tokens, and copies what it finds. Multiplying its queries by 100 makes the softmax decisive.

# %% [markdown] tags=["predict"]
# > **Predict.** This head's queries, keys and values all read `token`. In `• A B C A`, does the last token guess A, B, or a mix of tokens?


# %% tags=["slide"]
def add_head(x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, w_o: Tensor) -> tuple:
    output, pattern = one_head(x, w_q, w_k, w_v)
    return x + output @ w_o, pattern


after_one, _ = add_head(x, w_q=100 * token, w_k=token, w_v=token, w_o=guess.T)

# %% tags=["result"]
show_stream(after_one, "A finds A, and so guesses A")

# %% [markdown] tags=["explanation"]
# It guesses A. A head fetches the value from the position whose key matched, so it cannot match one position and read the next.
# And it cannot match B directly, because nothing in B's vector says "I came after A".

# %% [markdown] tags=["slide"]
# Heads that work together are called a **circuit**. Ours has two heads, in two blocks, and the first prepares the ground for the second.

# %% [markdown] tags=["not-3h", "slide"]
# The first head reads the token just before its own. For that, it has to match positions that are one step out of line.
# `m.roll(1, dims=1)` moves every column of `m` one place to the right, and `roll(-1, ...)` to the left. The last column wraps round to the front, but the causal mask hides the match that this makes.
# A query matches a key that has its 1 in the same dimension.

# %% tags=["not-3h"]
show.matrices(
    {
        "x @ position": x @ position,
        "x @ position.roll(1, dims=1)": x @ position.roll(1, dims=1),
    },
    "Row 3 on the left matches row 2 on the right",
    rows=[f"row {i}" for i in range(len(words))],
)

# %% [markdown]
# ### Exercise: a previous-token head
#
# Return four matrices for a head in which each position reads the one before it, and copies that
# token into its own `previous` section. Start from the head that guessed A, and decide which of its four matrices must change.

# %% tags=["exercise", "not-3h"]
from course_utils.core import previous_token_head

# %% [markdown] tags=["hints"]
# - `w_v` says what is carried, and `w_o` where it is put. Only one of them differs from the head above.
# - With `100 * position` for the queries and `position` for the keys, each position would read itself. Roll one of the two. If you pick the wrong way, the check will tell you.

# %%
after_block_0, _ = add_head(x, *previous_token_head(token, position, previous))
show_stream(after_block_0, "After block 0, B's vector says: I came after A")

# %% [markdown]
# The first position had to read something, so it read itself. That is why we start with a dot. Otherwise the first A would say "I came after A" too.

# %% [markdown]
# ### Exercise: an induction head
#
# Now the second A can ask, "Who came after an A?" Return the matrices that ask that, and that copy the answer into `guess`.

# %% tags=["exercise", "not-3h"]
from course_utils.core import induction_head

# %% [markdown] tags=["hints"]
# - The query still says "I am A", and the value is still the token at the position that is found.
# - The key has to say "the token before me was A". Which section holds that?

# %%
after_block_1, _ = add_head(after_block_0, *induction_head(token, previous, guess))
show_stream(after_block_1, "After block 1, the last token guesses B")

# %% [markdown]
# Tokens with nothing to match get an average.

# %% [markdown] tags=["diagram"]
# ![The induction circuit. In block 0, each token reads the token before it, so B's vector records that it follows A. In block 1, the second A looks for a token that follows A, finds B, and copies it as its guess.](../images/induction_circuit.svg)

# %% [markdown] tags=["predict", "not-3h"]
# > **Predict.** We put the same two heads side by side in one block, so that both read the stream as it was at the start. (Only the induction head writes to `guess`, so we need run only that.) How much of the last token's guess goes to B: nearly all, about a fifth, or none?

# %% tags=["not-3h"]
same_block, _ = add_head(x, *induction_head(token, previous, guess))

# %% tags=["result", "not-3h"]
b = vocabulary.index("B")
claim("In sequence, the guess is B.", (after_block_1 @ guess)[-1, b], above=0.9)
claim(
    "Side by side, B gets only an even share.",
    (same_block @ guess)[-1, b],
    above=0.1,
    below=0.3,
)

# %% [markdown] tags=["explanation", "not-3h"]
# About a fifth. The `previous` section is still empty when the induction head reads it, so every key is zero and the head averages all five tokens.

# %% [markdown]
# Nothing in these matrices mentions A or B, so they work on any words. <span class="in-jupyter">Type some, and press Enter.</span> Try `red fox red hen red`, in which two words have an equal claim.


# %% tags=["explorer"]
def try_the_circuit(text: str) -> show.Picture:
    words = ["•", *text.split()]
    if not 2 <= len(words) <= 21:
        raise ValueError("Type between 1 and 20 words, with spaces between them.")
    x, vocabulary, (token, position, previous, guess) = lay_out(words)
    x, first = add_head(x, *previous_token_head(token, position, previous))
    x, second = add_head(x, *induction_head(token, previous, guess))
    share, best = (x @ guess)[-1].max(dim=0)
    title = f'The best guess for the next word is "{vocabulary[best]}", with {share:.0%}'
    if words[-1] not in words[1:-1]:
        title = f'"{words[-1]}" has not come before, so the circuit has no guess'
    both = {"previous-token head": first, "induction head": second}
    return show.patterns(both, words, title, heads=[0, 1])


show.explore(try_the_circuit, text="Mrs Okafor Lindqvist fed the cat and Mrs Okafor")

# %% [markdown] tags=["slide"]
# A head fetches from the very position whose key matched, so one head cannot match A and read B. The way round that is **composition**: one head's write becomes part of another head's input. Write $t_i$ for the token at position $i$. The first head stores $t_{j-1}$ at each position $j$, and the second makes its key from that:
#
# $$q_i = t_i, \qquad k_j = t_{j-1}, \qquad v_j = t_j$$
#
# So query $i$ matches wherever $t_{j-1} = t_i$, and it fetches $t_j$, the token that came next last time. Because the link between the heads runs through the keys, papers call it **K-composition**.

# %% [markdown] tags=["slide"]
# ## Will training find it?
#
# We now start from random parameters, with no sections. The vocabulary has 32 tokens, and each training sequence is 32 random ones, all different except for one phrase that
# comes twice, at random places. The sequences are new at every step, so nothing can be memorised. We score only the guesses that can be known, which are those inside the second copy.

# %% tags=["varies"]
torch.manual_seed(SEED)
texts, knowable = repeated_phrases(500)
print(*(f"[{t}]" if k else t for t, k in zip(texts[0].tolist(), knowable[0])))

# %% [markdown]
# After each token in brackets, the next one can be found by looking back.

# %% [markdown]
# The model is your layer, in a loop. Each vector starts as the token's embedding plus an embedding of its
# position, both learned. At the end, one more matrix gives the logits.


# %% tags=["slide"]
def forward(model: TinyModel, tokens: Tensor) -> tuple[Tensor, Tensor]:
    x = model.w_token[tokens] + model.w_position  # each token picks its row of w_token
    patterns = []
    for w_q, w_k, w_v, w_o in model.blocks:
        write, pattern = multi_head_attention(x, w_q, w_k, w_v, w_o, model.n_heads)
        x = x + write
        patterns.append(pattern)
    return x @ model.w_logits, torch.stack(patterns)  # (block, batch, head, n_query, n_key)


# %% [markdown] tags=["slide"]
# The softmax of the logits gives every token in the vocabulary a probability of coming next. A guess costs −log $p$, where $p$ is the probability given to the true token. Our loss, the **cross-entropy**, is the mean cost of the $N$ guesses:
#
# $$L = -\frac{1}{N} \sum_{i=1}^{N} \log p(t_{i+1} \mid t_0, \dots, t_i)$$
#
# A certain, right guess costs 0, and a blind guess among 32 tokens costs log 32, or 3.5. **Accuracy** is simply how often the top guess, the `argmax`, is right.


# %%
def evaluate(model: TinyModel, tokens: Tensor, knowable: Tensor) -> tuple[Tensor, float]:
    logits = forward(model, tokens)[0][knowable]  # keeps the positions where knowable is True
    answers = tokens.roll(-1, dims=1)[knowable]  # the token after each of those
    is_right = logits.argmax(dim=-1) == answers
    return cross_entropy(logits, answers), float(is_right.float().mean())


def accuracy(model: TinyModel) -> float:
    return evaluate(model, texts, knowable)[1]


# %% [markdown]
# `train` steps the parameters against their gradients, as in lesson 02, but with two usual refinements. It uses **Adam**, which sizes each parameter's step by its recent gradients, and it shrinks the steps towards the end. We note the accuracy on the way. (`distance` would fix the gap between the two copies, which we leave random.)


# %%
def learn(steps: int = 400, distance: int | None = None, **sizes: int) -> tuple:
    torch.manual_seed(SEED)
    model, history = TinyModel(**sizes), []

    def loss_on_new_texts() -> Tensor:
        loss, share_right = evaluate(model, *repeated_phrases(64, distance))
        history.append(share_right)
        return loss

    train(loss_on_new_texts, model.weights(), steps, rate=0.005)
    return model, history


# %% [markdown] tags=["predict"]
# > **Predict.** One model has four heads in a single block, and more parameters. The other has two blocks of one head. Does each learn induction steadily, suddenly, or not at all? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
shallow, shallow_history = learn(n_blocks=1, n_heads=4, d_model=96)
deep, deep_history = learn(n_blocks=2, n_heads=1, d_model=64)

# %% tags=["result", "varies"]
lines = {
    "two blocks of one head": dict(enumerate(deep_history)),
    "one block of four heads": dict(enumerate(shallow_history)),
}
title = "With two blocks the ability arrives suddenly. With one it does not arrive"
display(show.curves(lines, title, x="training step", y="accuracy", y_range=(0, 1.05)))

size = {model: sum(w.numel() for w in model.weights()) for model in (shallow, deep)}
claim("The single block has more parameters.", size[shallow] > size[deep])
claim("Two blocks learn induction.", accuracy(deep), above=0.95)
claim("One block does not.", accuracy(shallow), below=0.4)

# %% [markdown] tags=["explanation"]
# Two blocks learn it suddenly, because each head of the circuit is of little use until the other has begun to work. One block has not learned it in the same time.
# It can still beat a blind guess, 1 in 32, with no matching, by favouring the tokens at the places where the first copy tends to be.

# %% [markdown] tags=["slide"]
# ## Look inside
#
# We will give each head two scores. The **previous-token score** is the mean weight on the token one step back.
# The **induction score** is the mean weight on the token that came after an earlier copy of the query's token.

# %% [markdown]
# ### Exercise: the induction score
#
# In `A B C A B`, the queries at positions 3 and 4 have earlier copies, at 0 and 1. So the score is the
# mean of `pattern[3, 1]` and `pattern[4, 2]`. If a query has several earlier copies, add up its weights
# after each. Plain Python loops are fine here, and `tokens.tolist()` gives you plain numbers to loop over.

# %% tags=["exercise"]
from course_utils.core import induction_score

# %% [markdown] tags=["hints"]
# - For each query `i`, list the positions `j < i` with `tokens[j] == tokens[i]`. Skip the query if there are none.
# - Its weight is the sum of `pattern[i, j + 1]` over those `j`. Collect these, and take their mean.

# %% [markdown]
# We take both scores for each head of the two-block model, and write "head 1.0" for block 1, head 0.


# %%
def one_back(patterns: Tensor) -> Tensor:
    return patterns.diagonal(-1, dim1=-2, dim2=-1)  # pattern[1, 0], pattern[2, 1], ...


def score_heads(model: TinyModel) -> dict[tuple, dict[str, float]]:
    patterns, scores = forward(model, texts[:30])[1], {}
    for block in range(len(model.blocks)):
        for head in range(model.n_heads):
            own = patterns[block, :, head]  # (batch, n_query, n_key)
            scores[block, head] = {
                "previous-token": float(one_back(own).mean()),
                "induction": float(sum(map(induction_score, own, texts)) / len(own)),
            }
    return scores


scores = score_heads(deep)


# %% tags=["result", "varies"]
def show_scores(scores: dict, title: str) -> show.Picture:
    table = [list(pair.values()) for pair in scores.values()]
    names = [f"head {block}.{head}" for block, head in scores]
    return show.matrices(table, title, rows=names, columns=["previous-token", "induction"])


show_scores(scores, "Training gave each head the job that you gave it")

# %% [markdown]
# The previous-token score is well short of 1, because head 0.0 gives up near the end of the sequence. Only the first copy needs its previous tokens recorded, and it never lies that late, so the loss gives the head no reason to work there.

# %% [markdown] tags=["slide"]
# A pattern shows where a head looks. To show what the model needs, **ablate** the head, which means switching it off. `model.without(heads)` makes a copy in which those heads write nothing.

# %% [markdown]
# Below, the rows of the repeat make a diagonal stripe in head 1.0. Set `ablate` to each head in turn, and watch the other.

# %% [markdown] tags=["predict"]
# > **Predict.** We ablate head 0.0, and then instead head 1.0. Each time, does the *other* head's pattern change?


# %% tags=["explorer", "varies"]
def look_inside(ablate: tuple, sequence: int) -> show.Picture:
    _, patterns = forward(deep.without(ablate), texts[sequence][None])
    repeat = [i for i in range(32) if knowable[sequence, i]]
    title = f"Accuracy {after[ablate]:.2f}. The repeat is at {repeat[0]} to {repeat[-1] + 1}"
    both = {"head 0.0": patterns[0, 0, 0], "head 1.0": patterns[1, 0, 0]}
    return show.patterns(both, None, title, heads=[0, 1])


cuts = {"nothing": (), "head 0.0": ((0, 0),), "head 1.0": ((1, 0),)}
after = {cut: accuracy(deep.without(cut)) for cut in cuts.values()}
early = one_back(forward(deep, texts)[1][0])[..., :16].mean()
blinded = score_heads(deep.without([(0, 0)]))[1, 0]["induction"]
claim("Up to position 16, head 0.0 reads the previous token.", early, above=0.8)
claim("Head 1.0 is an induction head.", scores[1, 0]["induction"], above=0.8)
claim("Without head 0.0 it is not.", blinded, below=0.2)
claim("Ablating head 0.0 ruins the accuracy.", after[cuts["head 0.0"]], below=0.2)
claim("So does ablating head 1.0.", after[cuts["head 1.0"]], below=0.2)
show.explore(look_inside, ablate=cuts, sequence=show.slider(0, 9, 0))

# %% [markdown] tags=["explanation"]
# Only head 1.0's does. Ablate head 0.0 and head 1.0's diagonal stripe dissolves, because its keys were made from head 0.0's write. Nothing flows backwards, so head 0.0 never notices head 1.0. With either head ablated, the accuracy falls below 0.2.

# %% [markdown]
# ## Optional: two ways to be fooled

# %% [markdown] tags=["predict"]
# > **Predict.** A model has two blocks of four heads, and learns induction. We ablate its best induction head. Does its accuracy collapse, as the small model's did? <span class="in-jupyter">(About 10 seconds.)</span>

# %%
roomy, _ = learn(n_blocks=2, n_heads=4)
roomy_scores = score_heads(roomy)
best = max(roomy_scores, key=lambda head: roomy_scores[head]["induction"])
without_best = accuracy(roomy.without([best]))

# %% tags=["result", "varies"]
display(show_scores(roomy_scores, "Given spare heads, training uses several for one job"))
inductors = [head for head, score in roomy_scores.items() if score["induction"] > 0.3]
claim("Ablate the best induction head, and the model copes.", without_best, above=0.8)
claim("Ablate them all, and it fails.", accuracy(roomy.without(inductors)), below=0.3)

# %% [markdown] tags=["explanation"]
# No, it hardly falls. Every head that scores high in the second column is doing the same job. So if ablating a head does no
# harm, it does not follow that the head does nothing.

# %% [markdown] tags=["predict"]
# > **Predict.** So far the two copies of the phrase were at random places. Now the second always comes 16 tokens after the first. What accuracy does one head, in one block, reach?

# %%
single, _ = learn(steps=150, distance=16, n_blocks=1, n_heads=1)

# %% tags=["result", "varies"]
results = {d: evaluate(single, *repeated_phrases(500, d))[1] for d in [14, 15, 16, 17, 18]}
bars = {f"copies {distance} apart": result for distance, result in results.items()}
title = "One head is perfect at the distance it trained on, and at no other"
display(show.bars(bars, title, x="accuracy", limit=1))
claim("At distance 16, one head looks as if it does induction.", results[16], above=0.95)
claim("One step either way, it fails.", max(results[15], results[17]), below=0.2)

# %% [markdown] tags=["explanation"]
# It is perfect. It has learned "copy the token 15 back", which needs no matching at all. A perfect score shows that a
# model solved your task. It does not show that it solved it your way.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** In `A B C A`, which token does the induction head read from the last position?
# - [ ] The first A
#   That is what our first attempt did, and it guessed A. Finding the copy is not enough.
# - [x] B
#   B's key says "I came after A", and B's value is the guess.
# - [ ] C
#   C comes just before the last A, so it is the previous-token head that reads it.

# %% [markdown] tags=["quiz"]
# **2.** You swap the two blocks of the hand-wired circuit, so that the induction head runs first. What does the last token guess?
# - [ ] B, since both heads still write to the stream
#   They do, but the induction head has already run by the time that `previous` is filled in.
# - [ ] C, the token that the previous-token head reads
#   That head writes C into `previous`, and never touches `guess`.
# - [x] An even mix of all the tokens that it may read
#   Its keys come from `previous`, which is still empty, so every score is 0.

# %% [markdown] tags=["quiz"]
# **3.** Where does the trained model keep the fact that B follows A?
# - [x] In the residual stream
#   The parameters hold only the rule. The pair is written into B's vector afresh in each sequence.
# - [ ] In the matrices `w_v` and `w_o`
#   They copy whichever token is found. In the next sequence, A is followed by something else.
# - [ ] In the embedding of A
#   An embedding is the same in every sequence, and this pair is not.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Heads side by side fetch several things. Heads in different blocks can compose, to fetch one thing *by way of* another.
# - Training finds the induction circuit by itself, and finds it suddenly.
# - To study a model, look at its patterns, score them, and then ablate.

# %% [markdown]
# ## Sources
#
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021), which describes this circuit.
# - Olsson et al., [In-context Learning and Induction Heads](https://arxiv.org/abs/2209.11895) (2022), which ties it to how language models learn from their prompts.
