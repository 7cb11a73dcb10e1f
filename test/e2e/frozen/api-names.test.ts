import path from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { ENTRY_POINTS } from './entry-points.ts';

// With `declaration: true`, the compiler writes out the type of whatever a user's module exports. It fails with TS2742
// or TS4023 at a type that no entry point exports.

const BUILT = path.dirname(ENTRY_POINTS[0].file);
const program = ts.createProgram(
  ENTRY_POINTS.map(({ file }) => file),
  { module: ts.ModuleKind.NodeNext, noLib: true, types: [] },
);
const checker = program.getTypeChecker();

const original = (symbol: ts.Symbol) =>
  symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
const exportsOf = (file: ts.SourceFile) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(file)!).map(original);
const fileOf = (symbol: ts.Symbol) => symbol.declarations![0].getSourceFile();

/** The package's own declarations that `symbol` refers to. One that is only extended is never inferred itself. */
function referencesOf(symbol: ts.Symbol) {
  const found: { target: ts.Symbol; isBase: boolean }[] = [];
  const visit = (node: ts.Node) => {
    const named = ts.isIdentifier(node) ? checker.getSymbolAtLocation(node) : undefined;
    const target = named && original(named);
    const declaration = target?.declarations?.[0];
    const isTopLevel =
      declaration &&
      (ts.isSourceFile(declaration.parent ?? declaration) || ts.isVariableDeclaration(declaration));
    if (
      isTopLevel &&
      fileOf(target).fileName.startsWith(BUILT) &&
      node !== ts.getNameOfDeclaration(node.parent as ts.Declaration)
    )
      found.push({ target, isBase: ts.isExpressionWithTypeArguments(node.parent) });
    ts.forEachChild(node, visit);
  };
  symbol.declarations?.forEach(visit);
  return found;
}

/** The compiler spells out an alias or a function that its own file does not export, unless that would never end. */
function needsName(symbol: ts.Symbol) {
  if (symbol.flags & (ts.SymbolFlags.Interface | ts.SymbolFlags.Class | ts.SymbolFlags.Enum)) return true;
  if (symbol.flags & ts.SymbolFlags.Variable)
    return !!(checker.getTypeOfSymbol(symbol).flags & ts.TypeFlags.UniqueESSymbol);
  return (
    exportsOf(fileOf(symbol)).includes(symbol) || referencesOf(symbol).some(({ target }) => target === symbol)
  );
}

test.each(ENTRY_POINTS)(
  'every type that can be inferred from $name has a name there or in index',
  ({ file }) => {
    const [own, main] = [file, ENTRY_POINTS[0].file].map((it) => exportsOf(program.getSourceFile(it)!));
    const reached = new Set(own);
    const missing = new Set<string>();
    for (const symbol of reached) {
      for (const { target, isBase } of referencesOf(symbol)) {
        reached.add(target);
        if (isBase || own.includes(target) || main.includes(target) || !needsName(target)) continue;
        const source = path.relative(BUILT, fileOf(target).fileName).replace('.d.ts', '.ts');
        missing.add(`${target.name} of src/${source}`);
      }
    }
    expect([...missing].sort(), 'Export these types from the entry point').toEqual([]);
  },
);
