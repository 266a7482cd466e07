// The usual ids are hashes of paths, one of them absolute, so each checkout would build another bundle.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
