defmodule Strida.Random do
  @moduledoc """
  Draws that depend only on a key, a shape and a type. The keys are those that JAX makes from the same seeds.

  Use each key once, either to draw or to make more keys. A draw is made on its key's device.

      iex> [a, b] = Strida.Random.split(Strida.Random.key(0))
      iex> draw = &Strida.to_list(Strida.Random.normal(&1, [3]))
      iex> {draw.(a) == draw.(a), draw.(a) == draw.(b)}
      {true, false}
  """

  import Strida.Native, only: [call!: 2]

  @typedoc "A `:u32` tensor of two elements."
  @type key :: Strida.t()

  @state :strida_seed
  @seeds 2 ** 64

  @doc "The key for `seed`, which fits 64 bits."
  @spec key(non_neg_integer) :: key
  def key(seed), do: call!(:key, [seed])

  @doc "`count` keys whose draws are independent."
  @spec split(key, non_neg_integer) :: [key]
  def split(key, count \\ 2), do: Strida.unstack(call!(:split_key, [key, count]))

  @doc "The key that `split/2` would have in place `index`, such as the number of a step."
  @spec fold_in(key, non_neg_integer) :: key
  def fold_in(key, index), do: call!(:fold_in, [key, index])

  @doc "Uniform floats from `low` up to `high`."
  @spec uniform(key, Strida.shape(), Strida.type(), number, number) :: Strida.t()
  def uniform(key, shape, type \\ :f32, low \\ 0.0, high \\ 1.0), do: call!(:uniform, [key, shape, type, low, high])

  @doc "Standard normal numbers."
  @spec normal(key, Strida.shape(), Strida.type()) :: Strida.t()
  def normal(key, shape, type \\ :f32), do: call!(:normal, [key, shape, type])

  @doc "Uniform integers in `range`, whose step is 1."
  @spec integers(key, Strida.shape(), Range.t(), Strida.type()) :: Strida.t()
  def integers(key, shape, first..last//1, type \\ :i64), do: call!(:integers, [key, shape, first, last, type])

  @doc "Bools that are true with the chance `p`, which broadcasts to `shape`."
  @spec bernoulli(key, Strida.operand(), Strida.shape()) :: Strida.t()
  def bernoulli(key, p, shape), do: call!(:bernoulli, [key, p, shape])

  @doc "A position along `axis` for each row of `logits`, with the chances that their softmax gives."
  @spec categorical(key, Strida.t(), Strida.axis()) :: Strida.t()
  def categorical(key, logits, axis \\ -1), do: call!(:categorical, [key, logits, axis])

  @doc "The integers from 0 up to `length`, in a random order."
  @spec permutation(key, non_neg_integer) :: Strida.t()
  def permutation(key, length), do: call!(:permutation, [key, length])

  @doc "The slices of `x` along `axis`, in a random order."
  @spec shuffle(key, Strida.t(), Strida.axis()) :: Strida.t()
  def shuffle(key, x, axis \\ 0), do: call!(:shuffle, [key, x, axis])

  @doc "`Strida.dropout/3` with a key."
  @spec dropout(key, Strida.t(), number) :: Strida.t()
  def dropout(key, x, p), do: call!(:dropout, [key, x, p])

  @doc false
  @spec seed_process(non_neg_integer) :: :ok
  def seed_process(seed) when is_integer(seed) and seed >= 0 and seed < @seeds do
    Process.put(@state, {seed, 0})
    :ok
  end

  def seed_process(other) do
    message = "seed: expected a non-negative integer that fits 64 bits, got: #{inspect(other, limit: 8)}"
    raise Strida.Error, kind: :argument, message: message
  end

  # The process's seed and the number of this draw, which stand for `fold_in(key(seed), number)`.
  @doc false
  @spec next_of_process() :: {non_neg_integer, non_neg_integer}
  def next_of_process do
    {seed, number} = Process.get(@state) || {elem(:rand.uniform_s(@seeds, :rand.seed_s(:exsss)), 0) - 1, 0}
    Process.put(@state, {seed, number + 1})
    {seed, number}
  end
end
