module.exports = require('./conformance.js');
