module.exports = require('./protocol.js');
