defmodule Strida.FilesTest do
  use Strida.Case, async: true

  @moduletag :tmp_dir

  test "a safetensors file is read as its format says", %{tmp_dir: folder} do
    header = ~s({"__metadata__":{"by":"hand"},"w":{"dtype":"I16","shape":[1,2],"data_offsets":[0,4]}})
    path = Path.join(folder, "w.safetensors")
    File.write!(path, <<byte_size(header)::64-little, header::binary, -2::16-little, 300::16-little>>)

    assert {:ok, %{"w" => %{type: :i16} = w}} = Strida.load(path)
    assert to_list(w) == [[-2, 300]]
    assert Strida.load_metadata(path) == {:ok, %{"by" => "hand"}}
  end

  test "what is saved is loaded", %{tmp_dir: folder} do
    x = Strida.transpose(tensor([[1.5, :nan], [3, 4]]))

    for {name, options} <- [{"a.safetensors", metadata: %{step: "3"}}, {"a.npz", []}, {"b.npz", compress: true}] do
      assert Strida.save(Path.join(folder, name), [x: x, y: tensor(true)], options) == :ok
      assert %{"x" => loaded, "y" => %{type: :bool, shape: []}} = Strida.load!(Path.join(folder, name))
      assert to_list(loaded) == to_list(x)
    end

    assert Strida.load_metadata!(Path.join(folder, "a.safetensors")) == %{"step" => "3"}
    Strida.save!(Path.join(folder, "x.npy"), x)
    assert to_list(Strida.load!(to_charlist(Path.join(folder, "x.npy")))) == to_list(x)
  end

  test "a file is mapped only when asked, and a binary of it never changes", %{tmp_dir: folder} do
    path = Path.join(folder, "x.npy")
    Strida.save!(path, Strida.ones([1000], :u8))
    refute Strida.borrowed?(Strida.load!(path))
    mapped = Strida.load!(path, mmap: true)
    assert Strida.borrowed?(mapped)

    binary = Strida.to_binary(mapped)
    Strida.free(mapped)
    File.open!(path, [:read, :write], &:file.pwrite(&1, {:eof, -1}, <<9>>))
    assert binary == :binary.copy(<<1>>, 1000)
  end

  test "failures are returned, or raised", %{tmp_dir: folder} do
    {path, x} = {&Path.join(folder, &1), tensor(1)}
    File.write!(path.("short.safetensors"), <<1, 2, 3>>)
    assert {:error, %{kind: :format}} = Strida.load(path.("short.safetensors"))
    assert {:error, %{kind: :not_found}} = Strida.load(path.("missing.npy"))
    assert {:error, %{kind: :value}} = Strida.save(path.("x.npz"), x)
    assert {:error, %{kind: :value}} = Strida.save(path.("x.npz"), %{:x => x, "x" => x})
    assert {:error, %{kind: :format}} = Strida.save(path.("x.npy"), x: x)
    assert_refused(:not_found, fn -> Strida.load!(path.("missing.npz")) end)
    assert_refused(:not_found, fn -> Strida.save!(path.("missing/x.npy"), x) end)
  end
end
