defmodule Strida.NxTest do
  use Strida.Case, async: true

  @compile {:no_warn_undefined, Nx}

  defp values(:bool), do: [false, true]
  defp values(type) when type in [:c64, :c128], do: [{1.5, -2.0}, {:infinity, :nan}]
  defp values(type) when type in [:f16, :bf16, :f32, :f64], do: [1.5, -0.0, :nan, :infinity, :neg_infinity, -96.0]

  defp values(type) do
    case to_string(type) do
      "u" <> bits -> [0, 2 ** String.to_integer(bits) - 1]
      "i" <> bits -> [-(2 ** (String.to_integer(bits) - 1)), 2 ** (String.to_integer(bits) - 1) - 1]
    end
  end

  defp as_nx_has_it({re, im}), do: struct!(Complex, re: re, im: im)
  defp as_nx_has_it(value), do: value

  @tag :nx
  test "every type that both have goes both ways" do
    for type <- types() -- [:bool], rows <- [1, 100] do
      ours = List.duplicate(values(type), rows)
      theirs = List.duplicate(Enum.map(values(type), &as_nx_has_it/1), rows)
      nx = Nx.tensor(theirs, type: type |> to_string() |> String.replace_prefix("i", "s") |> String.to_atom())

      assert %{type: ^type} = x = Strida.from_nx(nx)
      assert to_list(x) === ours
      back = Strida.to_nx(tensor(ours, type))
      assert {Nx.type(back), Nx.shape(back), Nx.to_list(back)} === {Nx.type(nx), Nx.shape(nx), theirs}
    end
  end

  @tag :nx
  test "scalars, views, bools and tensors on a GPU convert" do
    assert to_list(Strida.from_nx(Nx.tensor(2.5))) == 2.5
    assert Strida.to_nx(tensor(2.5)) == Nx.tensor(2.5)
    assert Strida.to_nx(Strida.transpose(tensor([[1, 2]], :i32))) == Nx.tensor([[1], [2]], type: :s32)
    assert Strida.to_nx(tensor(values(:bool))) == Nx.tensor([0, 1], type: :u8)
    assert Strida.to_nx(Strida.to_gpu(tensor([1.0, 2.0]))) == Nx.tensor([1.0, 2.0])
    assert Strida.borrowed?(Strida.from_nx(Nx.iota({100})))
  end

  @tag :nx
  test "what the other cannot hold is an error" do
    assert_refused(:type, fn -> Strida.from_nx(Nx.tensor([1], type: :u4)) end)
    assert_refused(:shape, fn -> Strida.from_nx(Nx.vectorize(Nx.iota({2, 2}), :rows)) end)
    assert_refused(:shape, fn -> Strida.to_nx(Strida.zeros([0])) end)
  end

  @tag :without_nx
  test "without Nx, conversion says so" do
    assert assert_refused(:value, fn -> Strida.to_nx(tensor(1)) end) =~ "Nx is not loaded"
    assert_refused(:argument, fn -> Strida.from_nx([1]) end)
  end
end
