defmodule Strida.DocumentationTest do
  use ExUnit.Case, async: true

  doctest Strida
  doctest Strida.FFT
  doctest Strida.LinAlg
  doctest Strida.NN
  doctest Strida.Random
  doctest Strida.Tensor
  doctest_file("../docs/elixir.md")

  test "every function has documentation and a type" do
    for module <- [Strida, Strida.FFT, Strida.LinAlg, Strida.NN, Strida.Random] do
      {:docs_v1, _, _, _, _, _, entries} = Code.fetch_docs(module)
      {:ok, specs} = Code.Typespec.fetch_specs(module)

      for {{:function, name, arity}, _, _, doc, _} <- entries do
        assert doc != :none and List.keymember?(specs, {name, arity}, 0), Exception.format_mfa(module, name, arity)
      end
    end
  end
end
