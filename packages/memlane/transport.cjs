module.exports = require('./transport.js');
