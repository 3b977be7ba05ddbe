defmodule Strida.ConversionTest do
  use Strida.Case, async: true

  describe "lists" do
    test "take the type of their highest kind of number" do
      assert %{type: :bool, shape: []} = tensor(true)
      assert %{type: :i64, shape: [2, 1]} = tensor([[true], [2]])
      assert %{type: :f32, shape: [2]} = tensor([1, :nan])
      assert %{type: :c64, shape: [2]} = tensor([1.5, {0, 1}])
      assert %{type: :f32, shape: [2, 0]} = tensor([[], []])
    end

    test "keep the extremes of every integer type" do
      for bits <- [8, 16, 32, 64],
          {type, low, high} <- [{:"i#{bits}", -(2 ** (bits - 1)), 2 ** (bits - 1) - 1}, {:"u#{bits}", 0, 2 ** bits - 1}] do
        assert to_list(tensor([low, high], type)) == [low, high]
        assert_refused(:overflow, fn -> tensor([high + 1], type) end)
        assert_refused(:overflow, fn -> tensor([low - 1], type) end)
      end
    end

    test "name the floats that are not finite" do
      special = [:nan, :infinity, :neg_infinity, -0.0, 1.5]
      for type <- [:f16, :bf16, :f32, :f64], do: assert(to_list(tensor(special, type)) === special)
      assert to_list(tensor([{:nan, :neg_infinity}, %{re: 1, im: 2.5}], :c128)) == [{:nan, :neg_infinity}, {1.0, 2.5}]
      assert Strida.to_number(Strida.div(tensor(1.0), 0)) == :infinity
      assert to_list(Strida.maximum(tensor([1.0]), :neg_infinity)) == [1.0]
    end

    test "come back from views, from empty axes and at length" do
      assert to_list(Strida.transpose(tensor([[1, 2], [3, 4]]))) == [[1, 3], [2, 4]]
      assert to_list(Strida.zeros([2, 0, 3])) == [[], []]
      long = Enum.chunk_every(1..200_000, 4)
      assert to_list(tensor(long)) == long
    end

    test "must be proper, regular and numeric" do
      for ragged <- [[[1], [2, 3]], [[1, 2], [3]], [[1], 2], [1, [2]]],
          do: assert_refused(:shape, fn -> tensor(ragged) end)

      for bad <- [[1 | 2], [[1], [2 | 3]], [:one], ["1"], [2 ** 200], [1 - 2 ** 128]],
          do: assert_refused(:argument, fn -> tensor(bad) end)

      assert_refused(:shape, fn -> tensor(Enum.reduce(1..100_000, 1, fn _, inner -> [inner] end)) end)
    end

    test "that would exhaust memory are errors" do
      assert_refused(:memory, fn -> tensor(Enum.reduce(1..6, 1, fn _, inner -> List.duplicate(inner, 1000) end)) end)
      assert_refused(:memory, fn -> to_list(Strida.zeros([2 ** 50, 0])) end)
      assert_refused(:memory, fn -> to_list(Strida.broadcast_to(tensor(1), [2 ** 50])) end)
      assert_refused(:memory, fn -> Strida.unstack(Strida.zeros([2 ** 50, 0])) end)
    end
  end

  describe "binaries" do
    test "hold every type in native order" do
      for type <- types(), count <- [3, 300] do
        x = Strida.cast(Strida.remainder(Strida.arange(0, count), 100), type)
        binary = Strida.to_binary(x)
        assert byte_size(binary) == Strida.byte_size(x)
        assert to_list(Strida.from_binary(binary, type, [count])) == to_list(x)
      end

      assert Strida.to_binary(tensor([1.5, -2], :f64)) == <<1.5::float-native, -2.0::float-native>>
      assert Strida.to_binary(Strida.transpose(tensor([[1, 2], [3, 4]], :u8))) == <<1, 3, 2, 4>>
    end

    test "are read in place when aligned, and copied otherwise" do
      whole = :binary.copy(<<1>>, 4096)
      views = for offset <- 0..3, do: Strida.from_binary(binary_part(whole, offset, 4000), :i32, [1000])
      assert Enum.count(views, &Strida.borrowed?/1) == 1
      for x <- views, do: assert(to_list(x) == List.duplicate(0x01010101, 1000))
    end

    test "may start inside a byte" do
      <<_::3, shifted::binary-size(1000), _::5>> = <<0::3, :binary.copy(<<7>>, 1000)::binary, 0::5>>
      x = Strida.from_binary(shifted, :u8, [1000])
      :erlang.garbage_collect()
      assert Strida.to_binary(x) == :binary.copy(<<7>>, 1000)
    end

    test "outlive the process that made them, and its appends" do
      make = fn ->
        growing = Enum.reduce(1..1000, <<>>, &<<&2::binary, &1::32-native>>)
        x = Strida.from_binary(growing, :u32, [1000])
        {x, byte_size(Enum.reduce(1..100_000, growing, &<<&2::binary, &1::32>>))}
      end

      {x, _} = Task.await(Task.async(make))
      for _ <- 1..100, do: :binary.copy(<<255>>, 4000)
      assert Strida.borrowed?(x)
      assert to_list(x) == Enum.to_list(1..1000)
    end

    test "are never written to" do
      binary = :binary.copy(<<1.0::float-32-native>>, 1_000_000)
      sum = Strida.from_binary(binary, :f32, [1_000_000]) |> Strida.add(1) |> Strida.eval()
      assert Strida.to_number(sum[0]) == 2.0
      assert binary == :binary.copy(<<1.0::float-32-native>>, 1_000_000)
    end

    test "outlive the tensor that they came from" do
      x = Strida.full([1_000_000], 7, :u8)
      binary = Strida.to_binary(x)
      doubled = Strida.add(x, x)
      Strida.free(x)
      Strida.eval([doubled, Strida.zeros([1_000_000], :u8)])
      assert binary == :binary.copy(<<7>>, 1_000_000)
    end

    test "must fill the shape exactly" do
      for size <- [0, 15, 17, 399] do
        assert assert_refused(:shape, fn -> Strida.from_binary(<<0::size(size * 8)>>, :f32, [4]) end) =~ "from_binary"
      end

      assert_refused(:shape, fn -> Strida.from_binary(<<0::800>>, :f32, [1000]) end)
      assert_refused(:argument, fn -> Strida.from_binary(<<0::7>>, :u8, [1]) end)
    end
  end

  describe "arguments" do
    test "may be spelled as Nx does" do
      for {spelling, type} <- [{{:s, 8}, :i8}, {:s64, :i64}, {{:bf, 16}, :bf16}, {{:c, 128}, :c128}, {{:u, 32}, :u32}] do
        assert %{type: ^type, shape: [2, 3]} = Strida.zeros({2, 3}, spelling)
      end
    end

    test "that are negative, overflowing or unknown are errors" do
      assert assert_refused(:argument, fn -> Strida.zeros([2, -1]) end) ==
               "zeros: expected a non-negative integer that fits 64 bits, got: -1"

      assert_refused(:argument, fn -> Strida.ones([2 ** 64]) end)
      assert_refused(:shape, fn -> Strida.ones([2 ** 40, 2 ** 40]) end)
      assert_refused(:shape, fn -> Strida.from_binary(<<>>, :u8, [2 ** 32, 2 ** 32]) end)
      assert_refused(:shape, fn -> Strida.zeros(List.duplicate(1, 100_000)) end)
      assert_refused(:memory, fn -> Strida.ones([2 ** 50]) end)
      for type <- [:f8, {:s, 4}, "f32", :ok], do: assert_refused(:argument, fn -> Strida.zeros([1], type) end)
      assert assert_refused(:argument, fn -> Strida.LinAlg.qr(Strida.eye(2), :wide) end) =~ "one of :thin, :full"
      assert_raise ArgumentError, ~r/keep_axes/, fn -> Strida.sum(tensor(1), nil, keep_axes: true) end
    end

    test "that are not this node's tensors are errors" do
      for other <- [nil, [1.0], %{tensor(1) | ref: make_ref()}] do
        assert_refused(:argument, fn -> Strida.exp(other) end)
        assert_refused(:argument, fn -> Strida.add(tensor(1), other) end)
      end
    end
  end

  describe "inspect" do
    test "shows values as Elixir writes them" do
      assert inspect(tensor(true)) == "#Strida.Tensor<bool[] true>"
      assert inspect(tensor([104, 105], :u8)) == "#Strida.Tensor<u8[2] [104, 105]>"
      assert inspect(tensor([{0.1, :nan}])) == "#Strida.Tensor<c64[1] [{0.1, :nan}]>"
      assert inspect(tensor([1 / 3], :f64)) == "#Strida.Tensor<f64[1] [0.3333333333333333]>"
      assert inspect(Strida.zeros([2 ** 40, 0])) == "#Strida.Tensor<f32[1099511627776, 0] []>"
    end

    test "reads no more than its limit" do
      huge = Strida.broadcast_to(tensor([1, 2, 3]), [2 ** 40, 3])
      assert inspect(huge, limit: 4) == "#Strida.Tensor<i64[1099511627776, 3] [[1, 2, 3], [1, ...], ...]>"
      assert inspect(Strida.arange(0, 200), limit: :infinity) =~ "198, 199]"
    end

    test "puts rows on lines of their own" do
      assert inspect(Strida.reshape(Strida.arange(0, 8), [2, 4]), pretty: true, width: 24) == """
             #Strida.Tensor<
               i64[2, 4]
               [[0, 1, 2, 3],
                [4, 5, 6, 7]]
             >\
             """
    end
  end
end
