defmodule Strida.NN do
  @moduledoc """
  Attention, convolution and pooling. The activations, `Strida.layer_norm/4` and the losses are in `Strida`.

  An image is `[batch, channels, spatial...]`, and the functions that slide over one share three options. Each takes one
  value for all spatial axes, or a list with one for each.

    * `:padding` is an amount or `{before, after}`; or else `:valid`, the default, or `:same`.
    * `:stride` is the distance between windows: by default 1 for `conv/3`, and the kernel's size for pooling.
    * `:dilation` is the distance between the elements of a window.

  For example:

      iex> x = Strida.tensor([[[1, 2, 3, 4]]])
      iex> Strida.NN.conv(x, Strida.tensor([[[1, 10]]]), padding: {1, 0}, stride: 2) |> Strida.to_list()
      [[[10, 32]]]
  """

  import Strida.Native, only: [call!: 2, options: 2]

  @typep t :: Strida.t()

  @window [padding: :valid, stride: [], dilation: []]

  @doc "`x / sqrt(mean(x * x) + epsilon)` along `axis`, times the option `:weight`."
  @spec rms_norm(t, Strida.axis(), number, keyword) :: t
  def rms_norm(x, axis \\ -1, epsilon \\ 1.0e-5, options \\ []) do
    call!(:rms_norm, [x, axis, epsilon | options(options, weight: nil)])
  end

  @doc """
  `softmax(q kᵀ * scale + mask) v`, for operands that are `[..., heads, length, width]`.

  The keys and values may have fewer heads than the queries, and each then serves several.

  ## Options

    * `:mask` is bools that are true where a query attends to a key, or floats to add to the scores.
    * `causal: true` hides the keys after a query's own place. The last query is aligned with the last key.
    * `:scale` is by default one over the square root of the width.
  """
  @spec attention(t, t, t, keyword) :: t
  def attention(q, k, v, options \\ []) do
    call!(:attention, [q, k, v | options(options, mask: nil, causal: false, scale: nil)])
  end

  @doc """
  Rotary position embedding of `x`, which is `[..., length, width]`.

  ## Options

    * `:positions` is a tensor with each row's position. By default they count from 0.
    * `:offset` is added to every position.
    * `:base` sets the frequencies, and is 10,000 by default.
    * `interleaved: true` pairs neighbours, and not the two halves of a row.
    * `:width` is how many elements of each row turn, by default all.
  """
  @spec rope(t, keyword) :: t
  def rope(x, options \\ []) do
    call!(:rope, [x | options(options, positions: nil, offset: 0, base: 10_000, interleaved: false, width: nil)])
  end

  @doc "Cross-correlates `x` with `weight`, which is `[outputs, inputs / groups, kernel...]`. It also takes `:bias` and `:groups`."
  @spec conv(t, t, keyword) :: t
  def conv(x, weight, options \\ []),
    do: call!(:conv, [x, weight | options(options, @window ++ [bias: nil, groups: 1])])

  @doc "The maximum of each window. With `ceil_mode: true`, a last one may reach beyond the padding."
  @spec max_pool(t, pos_integer | [pos_integer], keyword) :: t
  def max_pool(x, kernel, options \\ []) do
    call!(:max_pool, [x, kernel | options(options, @window ++ [ceil_mode: false])])
  end

  @doc "The mean of each window. It takes `:ceil_mode`, and `count_include_pad: false` leaves padding out."
  @spec avg_pool(t, pos_integer | [pos_integer], keyword) :: t
  def avg_pool(x, kernel, options \\ []) do
    call!(:avg_pool, [x, kernel | options(options, @window ++ [ceil_mode: false, count_include_pad: true])])
  end
end
