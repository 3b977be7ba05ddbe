defmodule Strida.OperationsTest do
  # The engine's own tests cover its numerics. These check that each function reaches the right one with its arguments.
  use Strida.Case, async: true

  alias Strida.{FFT, NN, Random}

  defp grid, do: tensor([[1.0, 5.0, 3.0], [4.0, 2.0, 6.0]])

  test "functions of one operand agree with Erlang's" do
    x = [0.125, 0.5, 0.875]

    for name <- ~w(sqrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh erf floor ceil)a do
      assert_close(apply(Strida, name, [tensor(x, :f64)]), Enum.map(x, &apply(:math, name, [&1])), 1.0e-14)
    end

    assert to_list(Strida.neg(tensor([1, -2]))) == [-1, 2]
    assert to_list(Strida.abs(tensor([{3, 4}]))) == [5.0]
    assert to_list(Strida.relu(tensor([-1.0, :nan, 2.0]))) == [0.0, :nan, 2.0]
    assert to_list(Strida.sigmoid(tensor([0.0, :neg_infinity]))) == [0.5, 0.0]
  end

  test "functions of two operands agree with Elixir's, with a number on either side" do
    for {name, reference} <- [
          add: &+/2,
          sub: &-/2,
          mul: &*/2,
          div: &//2,
          floor_divide: &Integer.floor_div/2,
          remainder: &Integer.mod/2,
          trunc_divide: &div/2,
          fmod: &rem/2,
          pow: &**/2,
          maximum: &max/2,
          bitwise_xor: &Bitwise.bxor/2,
          bitwise_right_shift: &Bitwise.bsr/2,
          less: &</2
        ],
        operands <- [[tensor(-7), tensor(2)], [tensor(-7), 2], [-7, tensor(2)]] do
      assert Strida.to_number(apply(Strida, name, operands)) === reference.(-7, 2)
    end
  end

  test "every row of the elementwise table gives the same at any size" do
    for arity <- [1, 2], {name, _} <- Strida.Native.elementwise_table(arity) do
      value = if name =~ "bitwise", do: tensor(3), else: tensor(0.75)
      run = &apply(Strida, String.to_atom(name), List.duplicate(&1, arity))
      assert to_list(run.(Strida.tile(value, [200_000]))[-1]) == to_list(run.(value)), name
    end
  end

  test "numbers take the tensor's type, and faults have kinds" do
    assert Strida.add(tensor([1], :f16), 0.5).type == :f16
    assert to_list(Strida.clamp(grid(), 2, tensor([[3], [5]]))) == [[2.0, 3.0, 3.0], [4.0, 2.0, 5.0]]
    assert_refused(:overflow, fn -> Strida.add(tensor([1], :u8), 256) end)
    assert_refused(:zero_division, fn -> Strida.remainder(tensor([1]), 0) end)
    assert_refused(:type, fn -> Strida.bitwise_and(grid(), 1) end)
    assert_refused(:shape, fn -> Strida.add(grid(), tensor([1, 2])) end)
    assert_refused(:axis, fn -> Strida.sum(grid(), [2]) end)
    assert_refused(:index, fn -> grid()[2] end)
  end

  test "creation" do
    assert {Strida.zeros([1, 2]).type, to_list(Strida.zeros([1, 2], :i8))} == {:f32, [[0, 0]]}
    assert to_list(Strida.ones([2], :c64)) == [{1.0, 0.0}, {1.0, 0.0}]
    assert to_list(Strida.full([], :infinity)) == :infinity
    assert to_list(Strida.eye(2, :bool)) == [[true, false], [false, true]]
    assert to_list(Strida.arange(5, 0, -2, :u8)) == [5, 3, 1]
    assert {Strida.rank(grid()), Strida.size(grid()), Strida.shape(grid()), Strida.type(grid())} == {2, 6, [2, 3], :f32}
  end

  test "reductions" do
    for {name, rows} <- [
          sum: [9, 12],
          prod: [15, 48],
          mean: [3, 4],
          min: [1, 2],
          max: [5, 6],
          argmin: [0, 1],
          argmax: [1, 2],
          median: [3, 4],
          var: [8 / 3, 8 / 3],
          std: [:math.sqrt(8 / 3), :math.sqrt(8 / 3)],
          logsumexp: [5.142932, 6.142932]
        ] do
      assert_close(apply(Strida, name, [grid(), [1]]), rows)
      assert_close(apply(Strida, name, [grid(), -1, [keepdims: true]]), Enum.map(rows, &[&1]))
      assert apply(Strida, name, [grid()]).shape == []
    end

    assert to_list(Strida.sum(grid(), [])) == to_list(grid())
    assert to_list(Strida.any(Strida.greater(grid(), 5), 1)) == [false, true]
    assert to_list(Strida.all(Strida.greater(grid(), 1), 1)) == [false, true]
    assert to_list(Strida.sum(tensor([200, 100], :u8), nil, type: :u8)) == 44
    assert to_list(Strida.var(grid(), 1, correction: 1)) == [4.0, 4.0]
    assert to_list(Strida.quantile(grid(), 0.25, 1, method: :higher)) == [3.0, 4.0]
  end

  test "scans and sorting" do
    x = tensor([3, 1, 4, 1])
    assert to_list(Strida.cumulative_sum(x, 0, reverse: true, type: :f32)) === [9.0, 6.0, 5.0, 1.0]
    assert to_list(Strida.cumulative_prod(x)) == [3, 3, 12, 12]
    assert {to_list(Strida.cumulative_min(x)), to_list(Strida.cumulative_max(x))} == {[3, 1, 1, 1], [3, 3, 4, 4]}
    assert to_list(Strida.sort(grid(), 0, descending: true)) == [[4.0, 5.0, 6.0], [1.0, 2.0, 3.0]]
    assert to_list(Strida.argsort(x)) == [1, 3, 0, 2]
    lists = fn {a, b} -> {to_list(a), to_list(b)} end
    assert lists.(Strida.top_k(x, 2)) == {[4, 3], [2, 0]}
    assert lists.(Strida.top_k(x, 1, smallest: true)) == {[1], [1]}
    assert lists.(Strida.unique(x)) == {[1, 3, 4], [2, 1, 1]}
    assert to_list(Strida.searchsorted(Strida.sort(x), 1, :right)) == 2
  end

  test "shapes" do
    {x, cube} = {tensor([[1, 2], [3, 4]]), Strida.zeros([2, 3, 4])}
    assert Strida.transpose(cube, 0, 1).shape == [3, 2, 4]
    assert Strida.permute(cube, [2, 0, 1]).shape == [4, 2, 3]
    assert Strida.reshape(cube, {-1, 6}).shape == [4, 6]
    assert Strida.squeeze(Strida.unsqueeze(Strida.unsqueeze(x, 0), -1), 0).shape == [2, 2, 1]
    assert Strida.to_flat_list(Strida.transpose(x)) == [1, 3, 2, 4]
    assert to_list(Strida.flip(x, 1)) == [[2, 1], [4, 3]]
    assert to_list(Strida.roll(x, 1, 0)) == [[3, 4], [1, 2]]
    assert to_list(Strida.concat([x, x], 1)) == to_list(Strida.tile(x, [1, 2]))
    assert to_list(Strida.stack(Strida.unstack(x, 1))) == [[1, 3], [2, 4]]
    assert Enum.map(Strida.split(cube, 2, 2), & &1.shape) == [[2, 3, 2], [2, 3, 2]]
    assert Enum.map(Strida.split(cube, [1, 2], 1), & &1.shape) == [[2, 1, 4], [2, 2, 4]]
    assert to_list(Strida.pad(x, [{0, -1}, {1, 0}], 9)) == [[9, 1, 2]]
    assert {to_list(Strida.tril(x)), to_list(Strida.triu(x, 1))} == {[[1, 0], [3, 4]], [[0, 2], [0, 0]]}
  end

  test "a range selects what it does of a list" do
    {list, x} = {[0, 1, 2, 3, 4], Strida.arange(0, 5)}

    for first <- -5..4, last <- -5..6, step <- [1, 2] do
      assert to_list(x[first..last//step]) == Enum.slice(list, first..last//step)
    end

    for first <- -5..4, last <- -5..4, step <- [-1, -2] do
      assert to_list(x[first..last//step]) == Enum.to_list(Integer.mod(first, 5)..Integer.mod(last, 5)//step)
    end
  end

  test "indexing" do
    assert to_list(grid()[[:ellipsis, :new_axis, -1]]) == [[3.0], [6.0]]
    assert to_list(grid()[[tensor([1, 0]), tensor([0, 2])]]) == [4.0, 3.0]
    assert to_list(Strida.take(grid(), tensor([2, 0]), 1)) == [[3.0, 1.0], [6.0, 4.0]]
    assert to_list(Strida.take_along_axis(grid(), tensor([[1], [2]]), 1)) == [[5.0], [6.0]]
    assert to_list(Strida.index_add(tensor([0, 0]), tensor([1, 1]), 5)) == [0, 10]
    assert to_list(Strida.scatter_along(tensor([2, 2]), tensor([1, 1]), 5, 0, :multiply)) == [2, 50]
    assert to_list(Strida.nonzero(tensor([[0, 7], [8, 0]]))) == [[0, 1], [1, 0]]
    assert_refused(:argument, fn -> grid()[0.5] end)
  end

  test "an update leaves the original as it was" do
    x = tensor([1, 2, 3])
    assert to_list(update_in(x[1..2], &Strida.neg/1)) == [1, -2, -3]
    assert to_list(x) == [1, 2, 3]
  end

  test "products" do
    gram = [[35.0, 32.0], [32.0, 56.0]]
    assert to_list(Strida.matmul(grid(), Strida.transpose(grid()))) == gram
    assert to_list(Strida.einsum("ik,jk", [grid(), grid()])) == gram
    assert to_list(Strida.dot_general(grid(), grid(), {[1], [1]})) == gram
    assert to_list(Strida.dot_general(grid(), grid(), {[1], [1]}, {[0], [0]})) == [35.0, 56.0]
  end

  test "Fourier transforms" do
    x = tensor([1.0, 2.0, 3.0])
    assert_close(FFT.fft(x, 0, lengths: 2), [{3, 0}, {-1, 0}])
    assert_close(FFT.fft(grid(), nil, scaling: :forward)[[0, 0]], {3.5, 0})
    assert_close(Strida.real(FFT.ifft(FFT.fft(grid(), [0, 1]), [0, 1])), grid())
    assert_close(FFT.irfft(FFT.rfft(x), -1, lengths: [3]), x)
    assert_close(FFT.hfft(FFT.ihfft(x), -1, lengths: 3), x)
    assert_close(FFT.ihfft(x), [{2, 0}, {-0.5, -:math.sqrt(3) / 6}])
    assert_close(FFT.fftshift(FFT.fftfreq(5, 0.2)), [-2, -1, 0, 1, 2])
    assert to_list(FFT.ifftshift(x)) == [2.0, 3.0, 1.0]
    assert to_list(FFT.rfftfreq(4)) == [0.0, 0.25, 0.5]
  end

  test "layers and losses" do
    assert_close(Strida.softmax(tensor([[0, :math.log(3)]]), 1), [[0.25, 0.75]])
    assert_close(Strida.log_softmax(tensor([[0.0], [0.0]]), 0), [[-:math.log(2)], [-:math.log(2)]])
    assert_close(Strida.layer_norm(tensor([[1.0, 2.0], [9.0, 2.0]]), 0, 9.0), [[-0.8, 0], [0.8, 0]])

    assert_close(Strida.layer_norm(tensor([1.0, 3.0]), 0, 0, weight: tensor([2.0, 3.0]), bias: tensor([1.0, 0.0])), [
      -1,
      3
    ])

    assert_close(NN.rms_norm(tensor([1.0, 7.0]), 0, 0, weight: tensor([5.0, 10.0])), [1, 14])
    assert_close(Strida.mse(tensor([1.0, 2.0]), tensor([2.0, 5.0])), 5)
    assert_close(Strida.mse(tensor([1.0, 2.0]), tensor([2.0, 5.0]), reduction: :none), [1, 9])

    logits = tensor([[0, :math.log(3)], [0, 0]])
    assert_close(Strida.cross_entropy(logits, tensor([0, 1])), :math.log(8) / 2)
    assert_close(Strida.cross_entropy(logits, Strida.eye(2), reduction: :sum), :math.log(8))
    assert_close(Strida.cross_entropy(logits, tensor([0, 1]), ignore_index: 1), :math.log(4))
  end

  test "attention, convolution and pooling" do
    {q, v} = {Strida.zeros([2, 1]), tensor([[2.0], [4.0]])}
    assert_close(NN.attention(q, q, v, causal: true), [[2], [3]])
    assert_close(NN.attention(q, q, v, mask: tensor([false, true])), [[4], [4]])
    assert_close(NN.attention(v, v, v, scale: 0), [[3], [3]])
    assert_close(NN.rope(tensor([[1.0, 0.0]]), offset: 2), [[:math.cos(2), :math.sin(2)]])

    image = tensor([[[1.0, 2.0, 3.0]]])
    assert_close(NN.conv(image, Strida.ones([1, 1, 3]), padding: :same, bias: tensor([10.0])), [[[13, 16, 15]]])
    assert_close(NN.conv(image, Strida.ones([1, 1, 2]), dilation: 2, padding: [1]), [[[2, 4, 2]]])
    assert_close(NN.max_pool(image, 2, ceil_mode: true), [[[2, 3]]])
    assert_close(NN.avg_pool(image, [2], padding: {1, 0}, count_include_pad: false), [[[1, 2.5]]])
  end

  describe "keyless draws" do
    test "differ from call to call, and repeat with the seed" do
      draws = fn seed ->
        Strida.seed(seed)
        for _ <- 1..2, do: to_list(Strida.rand([4]))
      end

      assert [first, second] = draws.(1)
      assert first != second and draws.(1) == [first, second] and draws.(2) != [first, second]
      assert second == to_list(Random.uniform(Random.fold_in(Random.key(1), 1), [4]))
      assert_refused(:argument, fn -> Strida.seed(-1) end)
    end

    test "belong to one process" do
      Strida.seed(3)
      elsewhere = for _ <- 1..2, do: Task.await(Task.async(fn -> to_list(Strida.randn([8])) end))
      here = to_list(Strida.randn([8]))
      assert length(Enum.uniq([here | elsewhere])) == 3
      assert here == to_list(Random.normal(hd(Random.split(Random.key(3))), [8]))
    end

    test "fill their range" do
      Strida.seed(4)
      x = Strida.rand([10_000], :f64, -1, 3)
      assert_close([to_list(Strida.min(x)), to_list(Strida.mean(x)), to_list(Strida.max(x))], [-1, 1, 3], 0.05)
    end

    test "drop elements only in training, and scale the rest" do
      Strida.seed(5)
      x = Strida.ones([10_000])
      assert %{+0.0 => zeros, 4.0 => kept} = Enum.frequencies(to_list(Strida.dropout(x, 0.75, true)))
      assert zeros + kept == 10_000 and kept in 2300..2700
      assert to_list(Strida.dropout(x, 0.75, false)) == to_list(x)
    end
  end

  test "draws from a key" do
    key = Random.key(7)
    assert to_list(key) == [0, 7]
    assert to_list(elem(Strida.unique(Random.integers(key, [200], -1..1, :i8)), 0)) == [-1, 0, 1]
    assert to_list(Random.bernoulli(key, tensor([0.0, 1.0]), [2])) == [false, true]
    assert to_list(Random.categorical(key, tensor([:neg_infinity, 0, :neg_infinity]))) == 1
    assert to_list(Random.dropout(key, tensor([1.0]), 1)) == [0.0]

    for order <- [to_list(Random.permutation(key, 20)), to_list(Random.shuffle(key, Strida.arange(0, 20)))] do
      assert Enum.sort(order) == Enum.to_list(0..19) and Enum.sort(order) != order
    end
  end
end
