defmodule Strida.DevicesTest do
  # These need a GPU, and fail without one. Mesa's software Vulkan driver will do.
  use Strida.Case, async: true

  @inputs [[0.5, -1.0, 2.0], [1.5, 0.25, -0.75], [-2.0, 1.0, 0.0], [0.0, 3.0, 1.0]]
  @hidden [[0.2, -0.4, 0.7, 0.1], [-0.5, 0.3, 0.8, -0.2], [0.6, 0.9, -0.1, 0.4]]
  @bias [0.1, -0.2, 0.0, 0.3]
  @output [[0.3, -0.6, 0.2], [0.5, 0.1, -0.4], [-0.7, 0.8, 0.6], [0.2, -0.3, 0.9]]
  @labels [2, 0, 1, 1]

  defp times(row, matrix), do: Enum.zip_with(matrix, fn column -> Enum.sum(Enum.zip_with(row, column, &*/2)) end)

  # The classifier's probabilities for one input, in plain Elixir.
  defp probabilities(input) do
    hidden = Enum.zip_with(times(input, @hidden), @bias, &max(&1 + &2, 0))
    mean = Enum.sum(hidden) / 4
    deviation = :math.sqrt(Enum.sum(Enum.map(hidden, &((&1 - mean) ** 2))) / 4 + 1.0e-5)
    weights = hidden |> Enum.map(&((&1 - mean) / deviation)) |> times(@output) |> Enum.map(&:math.exp/1)
    Enum.map(weights, &(&1 / Enum.sum(weights)))
  end

  for device <- [:cpu, :gpu] do
    test "a classifier's forward pass and loss on the #{device}" do
      [inputs, hidden, bias, output, labels] =
        Enum.map([@inputs, @hidden, @bias, @output, @labels], &Strida.to_device(tensor(&1), unquote(device)))

      logits =
        inputs
        |> Strida.matmul(hidden)
        |> Strida.add(bias)
        |> Strida.relu()
        |> Strida.layer_norm(1, 1.0e-5)
        |> Strida.dropout(0.5, false)
        |> Strida.matmul(output)

      loss = Strida.cross_entropy(logits, labels)
      expected = Enum.map(@inputs, &probabilities/1)
      assert loss.device == unquote(device)
      assert_close(Strida.softmax(logits, 1), expected)
      assert_close(loss, -Enum.sum(Enum.zip_with(expected, @labels, &:math.log(Enum.at(&1, &2)))) / 4)
    end
  end

  test "tensors move between devices, and do not mix" do
    assert [:cpu, :gpu | _] = Strida.devices()
    x = Strida.to_gpu(tensor([[1, 2], [3, 4]], :i32))
    assert inspect(x) == "#Strida.Tensor<i32[2, 2] on gpu [[1, 2], [3, 4]]>"
    back = x |> Strida.mul(x) |> Strida.eval() |> Strida.transpose() |> Strida.to_cpu()
    assert {Strida.device(x), Strida.device(back), to_list(back)} == {:gpu, :cpu, [[1, 9], [4, 16]]}
    assert_refused(:device, fn -> Strida.add(x, back) end)
    assert_refused(:device, fn -> Strida.to_device(back, :abacus) end)

    assert Strida.free(x) == :ok
    assert_refused(:freed, fn -> Strida.to_cpu(x) end)
  end

  test "dropout drops the same elements on either device" do
    dropped = fn device ->
      Strida.seed(1)
      Strida.ones([64]) |> Strida.to_device(device) |> Strida.dropout(0.5, true) |> to_list()
    end

    assert dropped.(:gpu) == dropped.(:cpu)
  end

  test "a buffer has a shape, a size and bytes" do
    assert %{device: :gpu} = buffer = Strida.buffer([1.0, -2.0, 0.5], [3, 1], :f16)
    assert {Strida.buffer_shape(buffer), Strida.buffer_size(buffer)} == {[3, 1], 6}
    assert Strida.read_buffer(buffer) == for(x <- [1.0, -2.0, 0.5], into: <<>>, do: <<x::float-16-native>>)
    assert_refused(:shape, fn -> Strida.buffer([1.0], [2], :f32) end)
    assert_refused(:shape, fn -> Strida.buffer!([1.0], [2], :f32) end)
  end
end
