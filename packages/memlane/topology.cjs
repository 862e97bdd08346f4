module.exports = require('./topology.js');
