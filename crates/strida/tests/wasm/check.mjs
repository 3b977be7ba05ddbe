// Runs the module that `module.rs` builds, and compares its results with plain loops: node check.mjs MODULE.wasm
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

// The larger matrices are deferred, and take more than a megabyte.
const SIDES = [5, 370];

const range = (len) => Array.from({ length: len }, (_, index) => index);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function matrix(side, seed) {
  const next = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  return range(side).map(() => range(side).map(next));
}

// Each result, with the error that it may have beside its size.
function expectations(a, b) {
  const places = range(a.length);
  const each = (value) => places.flatMap((row) => places.map((column) => value(row, column)));
  const product = each((row, column) => sum(places.map((k) => a[row][k] * b[k][column])));
  const totals = a.map((row) => sum(row.map(Math.exp)));
  const cosine = (k) => sum(a[0].map((x, j) => x * Math.cos((2 * Math.PI * ((j * k) % a.length)) / a.length)));
  return {
    fused: [each((row, column) => Math.exp(Math.tanh(a[row][column] * b[column][row] + 1))), 1e-14],
    sums: [places.map((column) => sum(a.map((row) => row[column]))), 1e-14],
    product: [product, 1e-14],
    "single product": [product, 1e-5],
    integers: [a.flat().map((x) => Number(BigInt(Math.trunc(x * 1e6)) ** 3n % 1009n)), 0],
    sorted: [a.flat().sort((x, y) => x - y), 0],
    softmax: [each((row, column) => Math.exp(a[row][column]) / totals[row]), 1e-14],
    cosines: [places.map(cosine), 1e-12],
    solved: [b.flat(), 1e-8],
    shifted: [each((row, column) => a[Math.max(row - 1, 0)][column]), 0],
  };
}

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
// A dependency declares functions of wasm-bindgen, which nothing may call.
const forbidden = {};
for (const { module: source, name } of WebAssembly.Module.imports(module)) {
  (forbidden[source] ??= {})[name] = () => assert.fail(`${source}.${name} was called`);
}
for (const side of SIDES) {
  const operands = [matrix(side, 1), matrix(side, 123456789)];
  const expected = expectations(...operands);
  const unseen = new Set(Object.keys(expected));
  const numbers = (address, len) => new Float64Array(exports.memory.buffer, address, len);
  const text = (address, len) => Buffer.from(exports.memory.buffer, address, len).toString();
  const host = {
    fill: (operand, address, len) => numbers(address, len).set(operands[operand].flat()),
    fail: (address, len) => assert.fail(text(address, len)),
    check(nameAddress, nameLen, address, len) {
      const name = text(nameAddress, nameLen);
      const [values, error] = expected[name];
      assert.equal(len, values.length, name);
      numbers(address, len).forEach((got, index) => {
        if (!(Math.abs(got - values[index]) <= error * Math.max(1, Math.abs(values[index])))) {
          assert.fail(`${name}, side ${side}, element ${index}: ${got}, not ${values[index]}`);
        }
      });
      unseen.delete(name);
    },
  };
  const { exports } = new WebAssembly.Instance(module, { ...forbidden, host });
  exports.run(side);
  assert.deepEqual([...unseen], []);
  console.log(`side ${side}: ${Object.keys(expected).length} results are right`);
}
