defmodule Strida.Nx do
  @moduledoc false
  # Conversion to and from Nx, which is no dependency: it is called only if the application has it.

  alias Strida.{Error, Native, Tensor}

  @compile {:no_warn_undefined, Nx}

  @types %{
    i8: {:s, 8},
    i16: {:s, 16},
    i32: {:s, 32},
    i64: {:s, 64},
    u8: {:u, 8},
    u16: {:u, 16},
    u32: {:u, 32},
    u64: {:u, 64},
    f16: {:f, 16},
    bf16: {:bf, 16},
    f32: {:f, 32},
    f64: {:f, 64},
    c64: {:c, 64},
    c128: {:c, 128}
  }
  @shared Map.values(@types)

  @spec from_nx(struct) :: Tensor.t()
  def from_nx(%{__struct__: Nx.Tensor, vectorized_axes: [_ | _]}) do
    raise Error, kind: :shape, message: "from_nx: the tensor is vectorized; call Nx.devectorize/1 first"
  end

  def from_nx(%{__struct__: Nx.Tensor, type: type, shape: shape} = tensor) when type in @shared do
    expect_nx("from_nx")
    Strida.from_binary(Nx.to_binary(tensor), type, shape)
  end

  def from_nx(%{__struct__: Nx.Tensor, type: type}) do
    raise Error, kind: :type, message: "from_nx: Strida has no type #{inspect(type)}; call Nx.as_type/2 first"
  end

  def from_nx(other) do
    raise Error, kind: :argument, message: "from_nx: expected an Nx tensor, got: #{inspect(other, limit: 8)}"
  end

  @spec to_nx(Tensor.t()) :: struct
  def to_nx(%Tensor{type: :bool} = tensor), do: to_nx(Strida.cast(tensor, :u8))

  def to_nx(%Tensor{type: type, shape: shape} = tensor) do
    expect_nx("to_nx")
    if 0 in shape, do: raise(Error, kind: :shape, message: "to_nx: Nx has no empty tensors: #{inspect(tensor)}")
    :to_binary |> Native.call!([tensor]) |> Nx.from_binary(@types[type]) |> Nx.reshape(List.to_tuple(shape))
  end

  defp expect_nx(name) do
    Code.ensure_loaded?(Nx) || raise Error, kind: :value, message: "#{name}: Nx is not loaded; add :nx to your deps"
  end
end
